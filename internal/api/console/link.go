package console

import (
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"net/http"
	"net/url"
	"sync"
	"time"
)

// linkLife bounds how long a link that nobody used is worth anything to a reader of the log.
const linkLife = time.Hour

// links holds the sign-in links that have not been used: when each ends, by the hash of its token.
type links struct {
	mu   sync.Mutex
	ends map[[sha256.Size]byte]time.Time
}

func newLinks() *links { return &links{ends: map[[sha256.Size]byte]time.Time{}} }

// add returns the token of a new link.
func (l *links) add(now time.Time) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.ends, func(_ [sha256.Size]byte, end time.Time) bool { return !now.Before(end) })
	token := rand.Text()
	l.ends[sha256.Sum256([]byte(token))] = now.Add(linkLife)
	return token
}

// use uses a link up, and reports whether it was good.
func (l *links) use(token string, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	hash := sha256.Sum256([]byte(token))
	good := now.Before(l.ends[hash])
	delete(l.ends, hash)
	return good
}

// NewSignInPath makes a link that signs the owner in once, and returns its path. It is empty if there is no owner.
func (c *Console) NewSignInPath() string {
	if _, ok := c.owner(); !ok {
		return ""
	}
	return "/sign-in?token=" + c.links.add(time.Now())
}

// followLink accepts only a link's token, because a token from access must never be put in a URL.
func (c *Console) followLink(v *visit) error {
	token := v.URL.Query().Get("token")
	if token == "" {
		return c.askToSignIn(v, "/", "")
	}
	good := c.links.use(token, time.Now())
	owner, open := c.owner()
	if good && open {
		return c.startSession(v, owner, c.takeReturnPath(v))
	}
	if _, signedIn := c.identify(v); signedIn {
		return v.redirect("/")
	}
	return c.askToSignIn(v, "/", "This link does not sign in. A link works once, within an hour, and only until its worker stops.")
}

// takeReturnPath gives the page that asked for the sign-in, and clears the cookie that remembers it.
func (c *Console) takeReturnPath(v *visit) string {
	cookie := c.returnCookie(v)
	asked, err := v.Cookie(cookie.Name)
	if err != nil {
		return "/"
	}
	cookie.MaxAge = -1
	http.SetCookie(v.w, cookie)
	back, _ := url.QueryUnescape(asked.Value) // localPath replaces what is not a path
	return localPath(back)
}
