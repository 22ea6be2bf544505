package draft

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// "worker wrap" drafts at every start, and nobody reads that draft. The host sees the server's own tools, so it has
// no queries, descriptions or schemas. The host's own prompts stay in charge, so it asks for no approval.

// Unchecked follows a tool's name in the operation that sends a call of it as it is, and reads nothing back.
// It is for the calls that fit no other operation, which the server then judges itself.
const Unchecked = "_unchecked"

// sideBySide is how many writes of one session run at once, unless a shipped profile allows fewer.
const sideBySide = json.Number("128")

// IsQuery reports whether a tool only reads: its server says so, or says nothing and the name does. Many servers
// put their own name first, as in slack_list_channels. Taken for a write, such a tool would be refused in the next session.
func IsQuery(server string, t *mcp.Tool) bool {
	name, own := words(t.Name), words(server)
	for len(name) > 1 && slices.Contains(own, name[0]) && !slices.Contains(readVerbs, name[0]) {
		name = name[1:]
	}
	bare := *t
	if !saysWrite(t.Name) {
		bare.Name = strings.Join(name, "_")
	}
	return newTool(&bare).isQuery()
}

// ForWrap drafts an operation for each tool that is no query, and gives the configuration's text. Any list of tools will do, an empty one too.
func ForWrap(server Server, options MCPOptions) ([]byte, error) {
	var writers, readers []*tool
	for _, listed := range slices.SortedFunc(slices.Values(server.Tools), func(a, b *mcp.Tool) int { return cmp.Compare(a.Name, b.Name) }) {
		t := newTool(listed)
		if IsQuery(server.Name, listed) {
			readers = append(readers, t)
		} else {
			writers = append(writers, t)
		}
	}
	shipped, err := loadShipped(server)
	if err != nil {
		return nil, err
	}
	isTaken := map[string]bool{}
	b := &builder{placeholder: pair("mcp", mapping(pair("url", scalar("http://localhost"))))}
	add := func(o *operation) {
		for isTaken[o.name] {
			o.name += "_"
		}
		isTaken[o.name] = true
		b.addOperation(forWrap(o))
	}
	for _, t := range writers {
		operations := shipped.operationsFor(t, readers)
		if len(operations) == 0 {
			operations = []*operation{t.operation(readers)}
		}
		for _, o := range operations {
			add(o)
		}
		if operations[0].verified() {
			unchecked := t.operation(nil)
			unchecked.name += Unchecked
			add(unchecked)
		}
	}
	text, err := encode(configuration(options.Target, slices.Concat(options.settings(), wrapSettings(shipped))...))
	if len(b.operations) > 0 {
		text = slices.Concat(text, sectionHead("operations"), b.operations)
	}
	return text, err
}

func forWrap(o *operation) *operation {
	o.about, o.approval = about{name: o.name}, entry{}
	o.write.arguments = "" // a call always has a body, if only {}
	// Calls that a host makes side by side have no order to keep.
	o.shipped = slices.DeleteFunc(o.shipped, func(e entry) bool { return e.key == "ordered" })
	return o
}

// wrapSettings suit a caller that waits. The timeout bounds only how late a call may leave, and not its answer.
// A read-back that keeps failing is given up within a second, since the model is waiting for a result that is already there.
// There is no breaker: it would hold one session's calls for the faults of another's process.
func wrapSettings(shipped shippedTarget) []entry {
	settings := append([]entry{
		pair("timeout", scalar("5s")),
		pair("breaker", mapping(pair("enabled", jsonNode(false)))),
		pair("retry", mapping(pair("attempts", jsonNode(json.Number("4"))), pair("backoff", scalar("100ms")), pair("max_backoff", scalar("1s")))),
	}, shipped.settings...)
	if !slices.ContainsFunc(settings, func(e entry) bool { return e.key == "concurrency" }) {
		settings = append(settings, pair("concurrency", jsonNode(sideBySide)))
	}
	return settings
}
