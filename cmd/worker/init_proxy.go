package main

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"

	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/config/profile"
)

// proxyAgent is the name of the agent whose token "init --proxy" writes.
const proxyAgent = "agent"

// proxySettings are the two things that change in an SDK.
type proxySettings struct {
	URL   string `json:"url"`
	Token string `json:"token"`
	Agent string `json:"agent"`
}

func parseListen(text string) (string, error) {
	if profile.CheckListen(text) != nil {
		return "", errors.New("write a host and a port, such as 127.0.0.1:8431")
	}
	return text, nil
}

var (
	// suggestedProxy is a comment in a shipped profile whose proxy needs more than an address.
	suggestedProxy = regexp.MustCompile(`(?m)^ +# proxy: \{listen: [^,}]+(, .*)\}.*\n`)
	// origin is what precedes the path in a base_url: a scheme and a host, or a variable that stands for them.
	origin = regexp.MustCompile(`^(\w+://[^/?]*|\$\{[^}]*\})`)
)

// addProxy gives the file's one target a proxy, and the file an agent with a new token.
func (c *newConfig) addProxy(listen string) error {
	var more []byte
	if suggestion := suggestedProxy.FindSubmatch(c.text); suggestion != nil {
		more = suggestion[1]
		c.text = bytes.Replace(c.text, suggestion[0], nil, 1)
	}
	target, err := findOnlyTarget(c.text)
	if err != nil {
		return err
	}
	if target.BaseURL == "" {
		return usageError(`--proxy is for an HTTP API. To stand in front of an MCP server, use "worker wrap".`)
	}
	path, _, _ := strings.Cut(origin.ReplaceAllString(target.BaseURL, ""), "?")
	c.Proxy = &proxySettings{URL: "http://" + dialable(listen) + strings.TrimRight(path, "/"), Token: rand.Text(), Agent: proxyAgent}

	c.text = target.withSetting(c.text, fmt.Sprintf("proxy: {listen: %q%s}  # an SDK takes this for the API's host", listen, more))
	c.text = insertLines(c.text, target.sectionLine-1, fmt.Sprintf(
		"# An SDK takes this token for the API's key. It never reaches the API.\naccess:\n  - {name: %s, role: agent, token: %q}\n\n", proxyAgent, c.Proxy.Token))
	return nil
}

// dialable gives an address at which a program on this machine reaches a listener.
func dialable(listen string) string {
	host, port, _ := net.SplitHostPort(listen) // the flag has been checked
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port)
}

// String is empty if there is no proxy.
func (p *proxySettings) String() string {
	if p == nil {
		return ""
	}
	return fmt.Sprintf(`Change two settings in your SDK, and nothing else:

  Base URL  %s
  API key   %s

The proxy refuses a write that the file does not describe. "worker check" lists those that pass.

`, report.Line(p.URL), p.Token)
}
