package config

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/secret"
	"github.com/writeproof/writeproof/internal/config/source"
)

const (
	maxMemberNameBytes = 200
	// minExposedTokenBytes is the shortest token for a worker that other machines can reach, and so guess at.
	minExposedTokenBytes = 16
)

// Access lists who may use the worker over HTTP. When it is empty, nobody may.
type Access []Member

// Role says what a member may do.
type Role string

// The roles.
const (
	// RoleAgent submits intents under its name, and sees only its own tasks.
	RoleAgent Role = "agent"
	// RoleViewer sees every task.
	RoleViewer Role = "viewer"
	// RoleReviewer sees every task, and decides.
	RoleReviewer Role = "reviewer"
)

// Member is one token, with the name and role that it grants. A name may have several tokens.
type Member struct {
	Name string
	Role Role

	token source.Value
	place string
	// exposed says why the token must be a long one. It is empty if it need not be.
	exposed string
}

// Token is the member's token as it is now. It fails if its file cannot be read, or holds one that is too short.
func (m Member) Token() (string, error) {
	token, err := m.token.Resolve(&secret.Set{})
	if err == nil && m.exposed != "" && len(token) < minExposedTokenBytes {
		return "", fmt.Errorf(`the token of %q must have at least %d bytes, because %s. Make one with "openssl rand -hex 32"`, m.Name, minExposedTokenBytes, m.exposed)
	}
	return token, err
}

// RequireLongTokens is the last step of loading for a worker that other machines can reach, for the given cause.
// It also holds for tokens that are later put into a member's file.
func (a Access) RequireLongTokens(cause string) error {
	var faults []error
	for i := range a {
		a[i].exposed = cause
		if _, err := a[i].Token(); err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", a[i].place, err))
		}
	}
	return errors.Join(faults...)
}

// Identify returns the member with that token, comparing in constant time. If the token files of
// two members hold the same token, it identifies neither.
func (a Access) Identify(token string) (Member, bool) {
	given := sha256.Sum256([]byte(token))
	var found Member
	matches := 0
	for _, m := range a {
		own, err := m.Token()
		if sum := sha256.Sum256([]byte(own)); subtle.ConstantTimeCompare(sum[:], given[:]) == 1 && err == nil && token != "" {
			found = m
			matches++
		}
	}
	if matches != 1 {
		return Member{}, false
	}
	return found, true
}

func (l *loader) readListener(f map[string]source.Node) {
	c := &l.config
	setOnce(l, f["public_url"], &c.PublicURL, readPublicURL(f["public_url"]))
	if n := f["tls"]; n.Given() {
		if c.TLS == nil {
			c.TLS = &source.KeyPair{}
		}
		setOnce(l, n, c.TLS, readTLS(n))
	}
	switch n := f["access"]; {
	case !n.Given():
	case n.Kind != yaml.SequenceNode:
		n.Fail(`access must be a list. Write it as lines of "- {name: writer, role: agent, token: '${WRITER_TOKEN}'}".`)
	default:
		for _, item := range n.Items("an entry of access") {
			c.Access.add(item)
		}
	}
}

func (a *Access) add(n source.Node) {
	f := n.Fields("name", "role", "token")
	if !f["name"].Given() || !f["role"].Given() || !f["token"].Given() {
		n.Fail("an entry of access needs name, role and token. Add what is missing.")
		return
	}
	m := Member{Role: source.Choice(f["role"], "", RoleAgent, RoleViewer, RoleReviewer), place: n.Place()}
	switch m.Name, _ = f["name"].Text(); {
	case m.Role == RoleAgent && !wire.ValidName(m.Name):
		f["name"].Fail("%.80q cannot be the name of an agent. Use 1 to 64 letters, digits, _ and -.", m.Name)
	case m.Name == "" || len(m.Name) > maxMemberNameBytes || strings.ContainsFunc(m.Name, unicode.IsControl):
		f["name"].Fail("a name is one line of 1 to %d bytes. Change it.", maxMemberNameBytes)
	}
	var ok bool
	if m.token, ok = f["token"].Interpolated(true); !ok {
		return
	}
	token, err := m.Token()
	switch other, taken := a.Identify(token); {
	case err != nil:
		f["token"].Fail("%v.", err)
	case token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		f["token"].Fail("the token of %q is empty, or is not all visible ASCII. Make one with \"openssl rand -hex 32\".", m.Name)
	case taken:
		f["token"].Fail("%q has the same token as the entry at %s. Give each entry its own.", m.Name, other.place)
	default:
		*a = append(*a, m)
	}
}

func readTLS(n source.Node) source.KeyPair {
	f := n.Fields("cert_file", "key_file")
	if !f["cert_file"].Given() || !f["key_file"].Given() {
		n.Fail("tls needs cert_file and key_file. Name the two PEM files, or remove tls.")
		return source.KeyPair{}
	}
	t := source.KeyPair{CertFile: f["cert_file"].FilePath(), KeyFile: f["key_file"].FilePath()}
	if _, err := t.Certificate(); err != nil {
		n.Fail("%v.", err)
	}
	return t
}

func readPublicURL(n source.Node) string {
	text := n.Expanded()
	if text == "" {
		return ""
	}
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || u.User != nil || strings.ContainsAny(text, "?#") {
		n.Fail("public_url must be an http or https address with no user, query or fragment, such as https://writeproof.example.com.")
	}
	return strings.TrimRight(text, "/")
}
