package profile

import (
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/secret"
	"github.com/writeproof/writeproof/internal/config/source"
)

// userPlace stands for the user in the URL or the path of a user_token.
const userPlace = "{user}"

// UserToken says where the token of an end user comes from: a URL, or a file.
type UserToken struct {
	// Token and ExpiresAt read the source's JSON. Token is nil for a file that holds only the token, and
	// ExpiresAt if the source gives no expiry.
	Token, ExpiresAt *expr.Expr

	url, file string
	headers   []header
	secrets   *secret.Set
	// identity says whose tokens these are, for digests. It holds no credential.
	identity string
	// used is true once a header or basic_auth has named ${user_token}.
	used bool
}

// IsFile reports whether the tokens are in files.
func (u *UserToken) IsFile() bool { return u.file != "" }

// File returns the path of a user's token. It reports false if that would lead to another folder.
func (u *UserToken) File(user string) (path string, ok bool) {
	ok = filepath.IsLocal(user) && user != "." && !strings.ContainsAny(user, "/\\\x00")
	return strings.ReplaceAll(u.file, userPlace, user), ok
}

// URL returns the address of a user's token. It reports false if a server could take that for another path:
// dots mean the same when they are escaped, and some servers unescape a slash before they resolve them.
func (u *UserToken) URL(user string) (address string, ok bool) {
	address = strings.ReplaceAll(u.url, userPlace, Escape(user))
	parsed, err := url.Parse(address)
	if err != nil {
		return "", false
	}
	segments := strings.FieldsFunc(parsed.Path, func(r rune) bool { return r == '/' || r == '\\' })
	return address, !slices.Contains(segments, ".") && !slices.Contains(segments, "..")
}

// SetHeaders puts in the headers for the source, with its credentials as they are now.
func (u *UserToken) SetHeaders(into http.Header) error {
	for _, h := range u.headers {
		text, err := h.resolve(u.secrets, "")
		if err != nil {
			return err
		}
		into[h.name] = []string{text}
	}
	return nil
}

// ForUser returns the profile with a set of secrets for one end user's tokens. It shares all else with t.
func (t *Target) ForUser() *Target {
	forUser := *t
	forUser.Secrets = t.Secrets.ForUser()
	return &forUser
}

// readUserToken must come before all that may name ${user_token}.
func (t *Target) readUserToken(n source.Node) {
	if !n.Given() {
		return
	}
	f := n.Fields("url", "file", "headers", "token", "expires_at")
	u := &UserToken{secrets: t.Secrets, Token: f["token"].Expr(expr.Response), ExpiresAt: f["expires_at"].Expr(expr.Response)}
	switch {
	case f["url"].Given() == f["file"].Given():
		n.Fail(`user_token needs either "url" or "file". Give exactly one of them.`)
	case f["url"].Given():
		t.readUserTokenURL(u, f["url"])
		// The vault's credentials do not say for whom a write is made, so their files stay out of the digest.
		identityFiles := t.identityFiles
		u.headers = t.readHeaders(f["headers"])
		t.identityFiles = identityFiles
	default:
		u.file, u.identity = f["file"].FilePath(), f["file"].Expanded()
		if !strings.Contains(u.identity, userPlace) {
			f["file"].Fail("the file of user_token lacks {user}, so all users would share one token. Write it like tokens/{user}.")
		}
		if f["headers"].Given() {
			f["headers"].Fail("headers are for a url, and have no effect on a file. Remove them.")
		}
	}
	if u.Token == nil && (!u.IsFile() || u.ExpiresAt != nil) {
		u.Token = n.Compile(".access_token", expr.Response)
	}
	t.UserToken = u
}

func (t *Target) readUserTokenURL(u *UserToken, n source.Node) {
	value, ok := n.Interpolated(false)
	if !ok {
		return
	}
	var err error
	u.url, err = value.Resolve(t.Secrets)
	if err != nil {
		n.Fail("%v.", err)
		return
	}
	u.identity = value.WithoutCredentials()
	// A brace is not valid before the path, so this also keeps the user out of the host.
	parsed, err := url.Parse(u.url)
	switch {
	case err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" || parsed.User != nil || parsed.Fragment != "":
		n.Fail("the url of user_token is not an http or https URL with a fixed host, no login and no #. Write it like https://vault.example.com/connections/{user}.")
	case !strings.Contains(u.url, userPlace):
		n.Fail("the url of user_token lacks {user}, so all users would share one token. Write it like https://vault.example.com/connections/{user}.")
	}
}

// credentialValue reads the value of a header or of basic_auth, which may name ${user_token} if the target has one.
func (t *Target) credentialValue(n source.Node, inHeader bool) (source.Value, bool) {
	if t.UserToken == nil {
		return n.Interpolated(inHeader)
	}
	value, ok := n.InterpolatedForUser(inHeader)
	t.UserToken.used = t.UserToken.used || value.HasUserToken()
	return value, ok
}

// checkUserToken must come after all that may name ${user_token}.
func (t *Target) checkUserToken(n source.Node) {
	switch {
	case t.UserToken == nil:
	case t.OAuth2 != nil:
		n.Fail("user_token and oauth2 both say whose token a request has. Keep one of the two.")
	case !t.UserToken.used:
		n.Fail(`no request would have the user's token. Add a header such as Authorization: "Bearer ${user_token}".`)
	}
}
