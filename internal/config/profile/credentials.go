package profile

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/config/secret"
	"github.com/writeproof/writeproof/internal/config/source"
)

// Base is a snapshot of where a target's requests go, and of the account that they are made for.
type Base struct {
	// URL has no user or password, and is nil for a command. It is shared, and must not be changed.
	URL *url.URL
	// Address changes with the URL and with the identity files, but not when a credential is rotated.
	// It is for digests, not for display.
	Address string

	user *url.Userinfo
	// files has the content of the identity files, by path.
	files map[string]string
}

// Base gives the base_url as it is now. With an error, it gives the one that was loaded.
func (t *Target) Base() (Base, error) {
	if t.baseURL.Fixed() && len(t.identityFiles) == 0 {
		return t.base, nil
	}
	base, err := t.resolveBase()
	if err != nil {
		return t.base, err
	}
	return base, nil
}

var (
	pastHost = regexp.MustCompile(`://[^/?]*[/?]`)
	bareHost = regexp.MustCompile(`^https?://[^/?@]*/?$`)
	// errBase does not quote the URL, which may hold a secret.
	errBase = errors.New("base_url (or mcp.url) is not an http or https URL with a host and no #: write it like https://api.example.com/v1")
)

func (t *Target) resolveBase() (Base, error) {
	if t.IsCommand() {
		return t.withIdentityFiles(Base{Address: t.MCP.address})
	}
	var whole, stable strings.Builder
	for _, p := range t.baseURL {
		text, err := p.Read()
		if err != nil {
			return Base{}, err
		}
		if p.Secret && !bareHost.MatchString(text) {
			t.Secrets.Add(text)
		}
		if p.Secret && p.File == "" {
			notePathSecrets(t.Secrets, text)
		}
		// A credential is left out of the address only after the host, since the host decides where a write goes.
		if p.Credential && pastHost.MatchString(whole.String()) {
			stable.WriteString("-")
		} else {
			stable.WriteString(text)
		}
		whole.WriteString(text)
	}
	u, err := url.Parse(strings.TrimSpace(whole.String()))
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" || u.Fragment != "" {
		return Base{}, errBase
	}
	address, err := url.Parse(strings.TrimSpace(stable.String()))
	if err != nil {
		return Base{}, errBase
	}
	base := Base{URL: u, user: u.User}
	u.User, address.User, u.RawQuery = nil, nil, escapeLiteral(u.RawQuery)
	if base.user != nil {
		password, _ := base.user.Password()
		basic(t.Secrets, base.user.Username(), password)
		if password != "" {
			address.User = url.User(base.user.Username())
		}
	}
	query := address.Query()
	for name, values := range u.Query() {
		if secret.Suspected(name) {
			t.Secrets.Add(values...)
		}
		if secret.IsCredential(name) {
			query.Set(name, "-")
		}
	}
	address.Path, address.RawPath, address.RawQuery = strings.TrimRight(address.Path, "/"), strings.TrimRight(address.RawPath, "/"), query.Encode()
	base.Address = address.String()
	return t.withIdentityFiles(base)
}

// minSecretSegment is longer than the words of an API's paths, and shorter than a webhook's random part.
const minSecretSegment = 20

// notePathSecrets notes the random parts of a secret address, since a target echoes the path without the host.
func notePathSecrets(secrets *secret.Set, address string) {
	u, err := url.Parse(address)
	if err != nil {
		return
	}
	for segment := range strings.SplitSeq(u.Path, "/") {
		if len(segment) >= minSecretSegment {
			secrets.Add(segment)
		}
	}
}

type header struct {
	name   string
	value  source.Value
	secret bool
}

func (h header) resolve(secrets *secret.Set, userToken string) (string, error) {
	text, err := h.value.ResolveFor(secrets, userToken)
	if err != nil {
		return "", err
	}
	text = strings.TrimSpace(text)
	if h.secret && !h.value.HasUserToken() { // users' tokens would crowd out the target's own secrets
		scheme, afterScheme, _ := strings.Cut(text, " ")
		afterScheme = strings.TrimSpace(afterScheme)
		secrets.Add(text, afterScheme)
		if strings.EqualFold(scheme, "Basic") {
			noteBasic(secrets, afterScheme)
		}
		if h.name == "Cookie" {
			for pair := range strings.SplitSeq(text, ";") {
				_, cookie, _ := strings.Cut(pair, "=")
				secrets.Add(cookie)
			}
		}
	}
	if !source.ValidHeaderValue(text) {
		return "", fmt.Errorf("the header %s holds a line break or another control character: remove it", source.SafeKey(h.name))
	}
	return text, nil
}

func (h header) masked() string {
	if h.secret {
		return secret.Mask
	}
	return h.value.Masked()
}

// basic gives the value of a Basic Authorization header, and notes its secrets.
func basic(secrets *secret.Set, user, password string) string {
	encoded := base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
	secrets.Add(encoded, password)
	if password == "" {
		secrets.Add(user)
	}
	return "Basic " + encoded
}

// noteBasic notes the secrets inside basic credentials that a profile gives in base64.
func noteBasic(secrets *secret.Set, encoded string) {
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	user, password, isPair := strings.Cut(string(decoded), ":")
	if err == nil && isPair {
		basic(secrets, user, password)
	}
}

func (t *Target) authorization(base Base, userToken string) (string, error) {
	if !t.basicAuth {
		password, _ := base.user.Password()
		return basic(t.Secrets, base.user.Username(), password), nil
	}
	user, err := t.user.With(base.files).ResolveFor(t.Secrets, userToken)
	if err != nil {
		return "", err
	}
	password, err := t.password.ResolveFor(t.Secrets, userToken)
	if err != nil {
		return "", err
	}
	if t.user.HasUserToken() || t.password.HasUserToken() {
		return basic(&secret.Set{}, user, password), nil // the user's own set finds the token inside base64
	}
	return basic(t.Secrets, user, password), nil
}

// SetHeaders puts in the credentials as they are now, the target's headers, and then the request's.
// The end user's token is empty for a target without user_token.
func (t *Target) SetHeaders(into http.Header, r *Request, base Base, userToken string) error {
	if t.basicAuth || base.user != nil {
		text, err := t.authorization(base, userToken)
		if err != nil {
			return err
		}
		into["Authorization"] = []string{text}
	}
	for _, headers := range [...][]header{t.headers, r.headers} {
		for _, h := range headers {
			h.value = h.value.With(base.files)
			text, err := h.resolve(t.Secrets, userToken)
			if err != nil {
				return err
			}
			into[h.name] = []string{text}
		}
	}
	return nil
}

// MaskHeaders hides the secrets among the headers that SetHeaders put in.
func (t *Target) MaskHeaders(in http.Header, r *Request) {
	for _, h := range slices.Concat(t.headers, r.headers) {
		in.Set(h.name, h.masked())
	}
	if t.OAuth2 != nil || in.Get("Authorization") != "" {
		in.Set("Authorization", secret.Mask)
	}
}
