package profile

import (
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/secret"
	"github.com/writeproof/writeproof/internal/config/source"
	"github.com/writeproof/writeproof/internal/task"
)

// The names under which "agents" and verdicts know the proxied requests that the profile does not describe.
const (
	UnlistedWrite = "_write"
	UnlistedRead  = "_read"
)

// Unlisted says what becomes of a proxied write that no operation describes.
type Unlisted string

// The choices.
const (
	RefuseUnlisted Unlisted = "refuse"
	SendUnlisted   Unlisted = "send"
)

// DefaultProxyWait is the default of Proxy.Wait.
const DefaultProxyWait = 25 * time.Second

// Proxy is the address at which a target takes requests in its own protocol.
type Proxy struct {
	// Listen is a host and a port.
	Listen string
	// Wait is how long a call is held. Too short, and callers get answers that are not verified yet; too long,
	// and their SDKs give up first. Default 25s.
	Wait     time.Duration
	Unlisted Unlisted
	// Headers names, in canonical form, the caller's headers that make a request a different write.
	Headers []string

	listenNode source.Node
	// unlistedCreate and unlistedUpdate are nil unless unlisted writes are sent.
	unlistedCreate, unlistedUpdate *Operation
	// credentialHeaders names the headers that the profile fills with a credential.
	credentialHeaders []string
}

func (t *Target) readProxy(n source.Node) {
	if !n.Given() {
		return
	}
	if t.MCP != nil {
		n.Fail(`proxy is for an HTTP API. To stand in front of an MCP server, use "worker wrap".`)
		return
	}
	f := n.Fields("listen", "wait", "unlisted", "headers")
	if !f["listen"].Given() {
		n.Fail(`proxy has no listen. Add the address that SDKs will use, such as "listen: 127.0.0.1:8431".`)
	}
	p := &Proxy{
		Listen:            readListen(f["listen"]),
		Wait:              f["wait"].Duration(DefaultProxyWait, time.Millisecond),
		Unlisted:          source.Choice(f["unlisted"], RefuseUnlisted, RefuseUnlisted, SendUnlisted),
		Headers:           readHeaderNames(f["headers"]),
		listenNode:        f["listen"],
		credentialHeaders: t.credentialHeaders(),
	}
	if p.Wait > wire.MaxStatusWait {
		f["wait"].Fail("a call is held for at most 5m. Shorten it.")
	}
	for _, name := range []string{UnlistedWrite, UnlistedRead} {
		if t.Operations[name] != nil || t.Queries[name] != nil {
			n.Fail("with a proxy, the name %s stands for unlisted requests. Rename that operation or query.", name)
		}
	}
	if p.Unlisted == SendUnlisted {
		p.unlistedCreate = t.newUnlistedOperation(task.Create)
		p.unlistedUpdate = t.newUnlistedOperation(task.Update)
	}
	t.Proxy = p
}

func readListen(n source.Node) string {
	if !n.Given() {
		return ""
	}
	clean := n.Checkpoint()
	address := n.Expanded()
	if !clean() {
		return ""
	}
	if err := CheckListen(address); err != nil {
		n.Fail("listen is %.80q. Write a host and a port, such as 127.0.0.1:8431.", address)
	}
	return address
}

// CheckListen fails unless the address is a host, which may be empty, and the number of a port.
func CheckListen(address string) error {
	_, port, err := net.SplitHostPort(address)
	if err != nil {
		return err
	}
	_, err = strconv.ParseUint(port, 10, 16)
	return err
}

func readHeaderNames(n source.Node) []string {
	if !n.Given() {
		return nil
	}
	if n.Kind != yaml.SequenceNode {
		n.Fail("headers must be a list of names. Write it like [Stripe-Account].")
		return nil
	}
	var names []string
	for _, item := range n.Items("an entry of headers") {
		text, _ := item.Text()
		name := item.HeaderName(text)
		if name == "Authorization" || name == "Cookie" {
			item.Fail("a caller's %s never reaches the target, so it cannot tell writes apart. Remove it.", name)
		}
		names = append(names, name)
	}
	return names
}

// newUnlistedOperation has no method and no path, since those are the caller's.
func (t *Target) newUnlistedOperation(kind task.Kind) *Operation {
	return &Operation{
		Name: UnlistedWrite, Kind: kind, Risk: Low, Idempotency: t.idempotency, Approvals: 1, MaxResends: 1,
		Write: Write{Request: t.BareRequest()}, Proxied: true, target: t,
	}
}

// BareRequest describes a request of which the profile says only what it says of all the target's.
func (t *Target) BareRequest() Request {
	return Request{Path: &Template{}, Encoding: JSON, Classify: present(t.classifier.classify), RetryAfter: present(t.classifier.retryAfter)}
}

// SendsUnlisted is false for a nil Proxy too.
func (p *Proxy) SendsUnlisted() bool { return p != nil && p.Unlisted == SendUnlisted }

// UnlistedOperation stands for a write with this method that the profile does not describe. It is nil if those are refused.
func (p *Proxy) UnlistedOperation(method string) *Operation {
	switch {
	case !p.SendsUnlisted():
		return nil
	case method == http.MethodPut, method == http.MethodPatch, method == http.MethodDelete:
		return p.unlistedUpdate
	}
	return p.unlistedCreate
}

// allOperations includes those that stand for unlisted writes.
func (t *Target) allOperations() []*Operation {
	var all []*Operation
	for _, o := range t.Operations {
		all = append(all, o)
	}
	if p := t.Proxy; p.SendsUnlisted() {
		all = append(all, p.unlistedCreate, p.unlistedUpdate)
	}
	return all
}

// CredentialHeaders names the headers, apart from Authorization, that the profile fills with a credential.
// An SDK puts its key there, so an agent's token may be in any of them.
func (p *Proxy) CredentialHeaders() []string { return p.credentialHeaders }

func (t *Target) credentialHeaders() []string {
	all := slices.Clone(t.headers)
	for _, r := range t.routes {
		all = append(all, r.Request().headers...)
	}
	var names []string
	for _, h := range all {
		holdsSecret := slices.ContainsFunc(h.value, func(p source.Part) bool { return p.Secret })
		if (holdsSecret || secret.IsCredential(h.name)) && !isAuthorization(h) {
			names = append(names, h.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// HeaderNames names the headers that the profile sets in a request.
func (t *Target) HeaderNames(r *Request) []string {
	var names []string
	for _, h := range slices.Concat(t.headers, r.headers) {
		names = append(names, h.name)
	}
	return names
}

// CheckApart reports a fault if the proxies of two targets have one address.
func (p *Proxy) CheckApart(other *Target) {
	if other.Proxy != nil && other.Proxy.Listen == p.Listen && !p.TakesFreePort() {
		p.listenNode.Fail("the proxy of %s listens there too. Give each target a port of its own.", other.Name)
	}
}

// TakesFreePort reports whether the port is 0, so that the system chooses one.
func (p *Proxy) TakesFreePort() bool {
	_, port, _ := net.SplitHostPort(p.Listen) // it was checked at loading
	return port == "0"
}
