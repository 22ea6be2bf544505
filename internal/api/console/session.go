package console

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/writeproof/writeproof/internal/config"
)

const sessionLife = 12 * time.Hour

// person is a viewer or a reviewer.
type person struct {
	Name  string
	Role  config.Role
	token string
}

// Decides reports whether the person may change anything.
func (p person) Decides() bool { return p.Role == config.RoleReviewer }

func isPerson(m config.Member) bool { return m.Role != config.RoleAgent }

// owner returns who started the worker, for as long as access lists no person.
func (c *Console) owner() (person, bool) {
	open := c.ownerToken != "" && !slices.ContainsFunc(c.Config().Access, isPerson)
	return person{c.Owner, config.RoleReviewer, c.ownerToken}, open
}

func (c *Console) holderOf(token string) (person, bool) {
	if owner, ok := c.owner(); ok && subtle.ConstantTimeCompare([]byte(token), []byte(owner.token)) == 1 {
		return owner, true
	}
	m, ok := c.Config().Access.Identify(token)
	return person{m.Name, m.Role, token}, ok
}

// session returns a cookie's value: its expiry time, signed with the person's token. So every worker with
// the same access list accepts it, none stores it, and it ends when the token is changed or removed.
func session(token string, ends int64) string {
	text := "1." + strconv.FormatInt(ends, 10)
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte("writeproof console session " + text))
	return text + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (c *Console) identify(v *visit) (person, bool) {
	if scheme, token, _ := strings.Cut(v.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return c.holderOf(strings.TrimSpace(token))
	}
	cookie, err := v.Cookie(c.cookie(v).Name)
	if err != nil {
		return person{}, false
	}
	endsText, _, _ := strings.Cut(strings.TrimPrefix(cookie.Value, "1."), ".")
	ends, err := strconv.ParseInt(endsText, 10, 64)
	if err != nil || time.Now().Unix() >= ends {
		return person{}, false
	}
	tokens := []string{c.ownerToken}
	for _, m := range c.Config().Access {
		if token, err := m.Token(); err == nil && isPerson(m) {
			tokens = append(tokens, token)
		}
	}
	for _, token := range tokens {
		if token != "" && hmac.Equal([]byte(session(token, ends)), []byte(cookie.Value)) {
			return c.holderOf(token)
		}
	}
	return person{}, false
}

// cookie returns the session cookie, without a value. Browsers share cookies among a host's ports and
// paths, so its name has both. It is Lax, not Strict, so that a link in a notification opens its task.
func (c *Console) cookie(v *visit) *http.Cookie {
	cookie := &http.Cookie{Name: "writeproof", Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if _, port, err := net.SplitHostPort(v.Host); err == nil {
		cookie.Name += "-" + port
	}
	if root := c.root(); root != "" {
		cookie.Name += "-" + base64.RawURLEncoding.EncodeToString([]byte(root))
	}
	// Behind a TLS proxy the request itself is plain HTTP.
	if v.TLS != nil || strings.HasPrefix(c.Config().PublicURL, "https:") {
		cookie.Name, cookie.Secure = "__Host-"+cookie.Name, true
	}
	return cookie
}

// returnCookie remembers the page that asked for a sign-in, for the owner's link, which cannot name it.
func (c *Console) returnCookie(v *visit) *http.Cookie {
	cookie := c.cookie(v)
	cookie.Name, cookie.MaxAge = cookie.Name+"-return", int(time.Hour.Seconds())
	return cookie
}

// localPath returns an address if it is a path within the console, and otherwise that of the inbox.
func localPath(address string) string {
	if _, err := url.ParseRequestURI(address); err != nil || !strings.HasPrefix(address, "/") || strings.HasPrefix(address, "//") || strings.Contains(address, `\`) {
		return "/"
	}
	return address
}

// signedIn lets only a person with at least this role through to the page.
func (c *Console) signedIn(least config.Role, page func(*visit) error) func(*visit) error {
	return func(v *visit) error {
		p, ok := c.identify(v)
		switch {
		case !ok && v.Method == http.MethodGet:
			return c.askToSignIn(v, v.URL.RequestURI(), "")
		case !ok:
			return c.askToSignIn(v, v.formPage(), "You are not signed in, so nothing was applied.")
		case p.Role == config.RoleAgent:
			return refusal{http.StatusForbidden, "An agent's token does not open the console."}
		}
		v.person = p
		if least == config.RoleReviewer && !p.Decides() {
			return refusal{http.StatusForbidden, "A viewer can look, but not decide. Nothing was applied."}
		}
		return page(v)
	}
}

type signInPage struct {
	frame
	// Back is where the visitor wanted to go.
	Back, Fault string
	// Note is what they had typed there.
	Note string
	// ByLink is true if the way in is the link on the terminal, and Nobody if there is no way in.
	ByLink, Nobody bool
}

func (c *Console) askToSignIn(v *visit, back, fault string) error {
	_, byLink := c.owner()
	nobody := !byLink && !slices.ContainsFunc(c.Config().Access, isPerson)
	if byLink && back != "/" && !v.isUpdate() {
		cookie := c.returnCookie(v)
		cookie.Value = url.QueryEscape(back)
		http.SetCookie(v.w, cookie)
	}
	v.w.Header().Set("WWW-Authenticate", `Bearer realm="writeproof"`)
	return c.render(v, http.StatusUnauthorized, "signin", &signInPage{frame{Title: "Sign in"}, back, fault, v.note(), byLink, nobody})
}

func (c *Console) signIn(v *visit) error {
	back := localPath(v.PostFormValue("back"))
	p, ok := c.holderOf(strings.TrimSpace(v.PostFormValue("token")))
	if !ok || p.Role == config.RoleAgent {
		return c.askToSignIn(v, back, "That is not the token of a viewer or a reviewer.")
	}
	return c.startSession(v, p, back)
}

func (c *Console) startSession(v *visit, p person, back string) error {
	cookie := c.cookie(v)
	cookie.Value, cookie.MaxAge = session(p.token, time.Now().Add(sessionLife).Unix()), int(sessionLife.Seconds())
	http.SetCookie(v.w, cookie)
	return v.redirect(back)
}

func (c *Console) signOut(v *visit) error {
	cookie := c.cookie(v)
	cookie.MaxAge = -1
	http.SetCookie(v.w, cookie)
	return v.redirect("/sign-in")
}
