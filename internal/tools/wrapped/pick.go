package wrapped

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/api/wrap"
	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/task/canon"
	"github.com/writeproof/writeproof/internal/task/intent"
)

const maxArgumentDepth = 1000

// picker says which operation a call of a tool is.
type picker struct {
	// target is the profile in force. The user has written those of its operations that are in own, which may be nil.
	target, own *profile.Target
	agent       string
	client      *target.Client
}

// operationsOf lists the operations that write with a tool: first those with a "require", and each group by name.
// So a drafted operation comes before its unchecked twin.
func operationsOf(t *profile.Target, tool string) (found []*profile.Operation) {
	for _, o := range t.Operations {
		if o.Write.Tool == tool {
			found = append(found, o)
		}
	}
	rank := func(o *profile.Operation) int {
		if o.Require != nil {
			return 0
		}
		return 1
	}
	slices.SortFunc(found, func(a, b *profile.Operation) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Name, b.Name)) })
	return found
}

// passesBody matches an expression that gives the body, perhaps with more members.
var passesBody = regexp.MustCompile(`^\$body\s*($|//|\+)`)

// takesToolsArguments reports whether a request with these "arguments" has the tool's own arguments as its body.
func takesToolsArguments(arguments *expr.Expr) bool {
	return arguments == nil || passesBody.MatchString(strings.TrimSpace(arguments.String()))
}

func (p picker) pick(tool string, arguments json.RawMessage) (wrap.Operation, error) {
	body, err := canon.ParseLenient(arguments, maxArgumentDepth)
	if err != nil {
		return wrap.Operation{}, fmt.Errorf("the arguments cannot be read: %w", err)
	}
	candidates := operationsOf(p.target, tool)
	isOwn := p.own != nil && len(operationsOf(p.own, tool)) > 0
	err = fmt.Errorf("no operation could be drafted for the tool %.200q", tool)
	for _, o := range candidates {
		if !o.Proxied && !takesToolsArguments(o.Write.Body) {
			// A drafted operation in its place would get round its approval.
			err = fmt.Errorf("the operation %s of the profile %s does not have the tool's own arguments as its body. "+
				`If it does, the user can give it "proxy: true"`, o.Name, p.target.Name)
			continue
		}
		var write *target.Write
		write, err = p.client.Bind(p.agent, &intent.Intent{Key: "pick", Operation: o.Name, Body: body, RawBody: arguments, Call: new(intent.Call)}, "")
		if err == nil {
			return wrap.Operation{Target: p.target.Name, Name: o.Name, Unattended: o.Unattended, NeedsApproval: write.Plan().NeedsApproval}, nil
		}
		// Only its "require" hands a call on from an operation of the user's. No other fault may get round its approval.
		if isOwn && holds(o.Require, body, p.agent) {
			break
		}
	}
	return wrap.Operation{}, err
}

func holds(require *expr.Expr, body any, agent string) bool {
	if require == nil {
		return true
	}
	value, err := require.One(nil, &expr.Vars{Body: body, Params: map[string]any{}, Agent: agent})
	return err == nil && value == true
}
