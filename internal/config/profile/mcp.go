package profile

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/writeproof/writeproof/internal/config/secret"
	"github.com/writeproof/writeproof/internal/config/source"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// MCP says how to reach an MCP server: by starting a command or, without one, at the target's base URL.
type MCP struct {
	command []source.Value
	env     map[string]source.Value
	// address is a digest of the command and its variables, without credentials.
	address string
}

// IsCommand reports whether the target is an MCP server that the worker starts itself.
func (t *Target) IsCommand() bool { return t.MCP != nil && len(t.MCP.command) > 0 }

// readMCP takes the target's fields, because "mcp" rules some of them out.
func (t *Target) readMCP(target map[string]source.Node) {
	n := target["mcp"]
	f := n.Fields("command", "env", "url")
	t.MCP = &MCP{env: map[string]source.Value{}}
	unused := []string{"base_url", "cache_bust"}
	switch command := f["command"]; {
	case command.Given() == f["url"].Given():
		n.Fail(`mcp needs either "command" or "url". Give exactly one of them.`)
	case f["url"].Given():
		if t.readBaseURL(f["url"]); f["env"].Given() {
			f["env"].Fail(`env is for a command. Give a server at a URL its credentials in "headers" or "oauth2".`)
		}
	case command.Kind != yaml.SequenceNode || len(command.Content) == 0:
		command.Fail(`command is a list of the program and its arguments, such as "command: [my-server, --stdio]".`)
	default:
		t.readCommand(command, f["env"])
		unused = append(unused, "headers", "basic_auth", "oauth2", "user_token", "tls")
	}
	for _, key := range unused {
		if target[key].Given() {
			target[key].Fail("%s has no effect on this MCP server. Remove it.", key)
		}
	}
}

func (t *Target) readCommand(command, env source.Node) {
	// Many such servers keep their state in one file, and lose writes that are made at once.
	t.Concurrency = 1
	args, variables := []any{}, map[string]any{}
	for _, item := range command.Items("an item of command") {
		value, _ := item.Interpolated(false)
		t.MCP.command, args = append(t.MCP.command, value), append(args, value.WithoutCredentials())
		t.noteIdentityFiles(value)
	}
	for _, entry := range env.Entries() {
		if entry.Key == "" || strings.ContainsAny(entry.Key, "= ") {
			entry.Fail(`%q cannot name a variable. Write "NAME: value".`, source.SafeKey(entry.Key))
		}
		value, _ := entry.Interpolated(false)
		if t.MCP.env[entry.Key] = value; !secret.IsCredential(entry.Key) {
			variables[entry.Key] = value.WithoutCredentials()
			t.noteIdentityFiles(value)
		}
	}
	t.MCP.address = canon.Sum([]any{args, variables})
	t.base.Address = t.MCP.address
	if _, _, err := t.Command(Base{}); err != nil {
		command.Fail("%v.", err)
	}
}

// Command gives the program with its arguments, and its variables as NAME=value, with the credentials as they are now.
func (t *Target) Command(base Base) (args, env []string, err error) {
	resolve := func(v source.Value) (text string) {
		if err == nil {
			text, err = v.With(base.files).Resolve(t.Secrets)
		}
		t.NoteEmbeddedSecrets(text)
		return text
	}
	for _, arg := range t.MCP.command {
		args = append(args, resolve(arg))
	}
	for i, arg := range args {
		flag, value, joined := strings.Cut(arg, "=")
		if !joined && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
			value = args[i+1]
		}
		if joined || strings.HasPrefix(flag, "-") {
			t.noteNamedSecret(flag, value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.MCP.env)) {
		text := resolve(t.MCP.env[name])
		if env = append(env, name+"="+text); secret.Suspected(name) || secret.IsCredential(name) {
			t.Secrets.Add(text)
		}
	}
	return args, env, err
}

var afterAuthScheme = regexp.MustCompile(`(?i)\b(?:bearer|basic) +([\w.~+/=-]{8,})`)

// NoteEmbeddedSecrets finds the credentials within an argument or a variable: the password of a URL,
// a bearer token, and the members of a JSON value that are named like a credential.
func (t *Target) NoteEmbeddedSecrets(text string) {
	if u, err := url.Parse(text); err == nil {
		password, _ := u.User.Password()
		t.Secrets.Add(password)
	}
	for _, match := range afterAuthScheme.FindAllStringSubmatch(text, -1) {
		t.Secrets.Add(match[1])
	}
	value, _ := canon.ParseLenient([]byte(text), maxSchemaDepth) // most are not JSON
	t.noteNamedSecret("", value)
}

func (t *Target) noteNamedSecret(name string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			t.noteNamedSecret(name, member)
		}
	case []any:
		for _, item := range value {
			t.noteNamedSecret(name, item)
		}
	case string:
		if secret.IsCredential(name) && len(value) >= secret.MinGuessed {
			t.Secrets.Add(value)
		}
	}
}
