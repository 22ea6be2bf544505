package profiles_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/profiles"
)

// targets gives every shipped target, by name.
func targets(t *testing.T) map[string]*profile.Target {
	t.Helper()
	all := map[string]*profile.Target{}
	for _, p := range profiles.List() {
		for _, setting := range variables(string(p.Text)) {
			name, value, _ := strings.Cut(setting, "=")
			t.Setenv(name, value)
		}
		config, err := config.Parse(p.Name, p.Text)
		if err != nil {
			t.Fatal(err)
		}
		all[p.Name] = config.Targets[p.Name]
	}
	return all
}

// operations gives every shipped operation, by the name of its MCP tool.
func operations(t *testing.T) map[string]*profile.Operation {
	t.Helper()
	all := map[string]*profile.Operation{}
	for target, p := range targets(t) {
		for name, o := range p.Operations {
			all[target+"_"+name] = o
		}
	}
	return all
}

func TestEveryOperationAndQueryDescribesItself(t *testing.T) {
	described := func(name string, about profile.About, params map[string]bool) {
		if about.Description == "" {
			t.Errorf("%s lacks a description", name)
		}
		for param := range params {
			if about.ParamDocs[param].Description == "" {
				t.Errorf("%s does not describe params.%s", name, param)
			}
		}
	}
	for name, o := range operations(t) {
		if described(name, o.About, o.Params()); o.Schema == nil {
			t.Errorf("%s lacks a schema", name)
		}
	}
	for target, p := range targets(t) {
		if len(p.Queries) == 0 {
			t.Errorf("%s has no queries", target)
		}
		for name, q := range p.Queries {
			described(target+"_"+name, q.About, q.Params())
		}
	}
}

func TestUpdatesAreOrderedAndCreatesNoticeASecondKey(t *testing.T) {
	for name, o := range operations(t) {
		// Where the intent names the resource, asking twice cannot make two.
		named := o.Write.ChoosesID() && !o.Write.ID.Uses("$token")
		// One call to the memory server is about many entities, so no key names its resource.
		isBatch := strings.HasPrefix(name, "mcp-memory_")
		switch {
		case o.Kind != task.Create && !o.Ordered && !isBatch:
			t.Errorf("%s is not ordered", name)
		case o.Kind == task.Create && !named && o.DuplicateWindow == 0:
			t.Errorf("%s has no duplicate_window", name)
		case o.Kind != task.Delete && o.Result == nil:
			t.Errorf("%s has no result", name)
		}
	}
}

// A null is compared, and a service that takes it for "leave this out" never gives it back.
func TestSchemasNameAMistypedFieldAndANullThatCouldNotBeConfirmed(t *testing.T) {
	for name, o := range operations(t) {
		var schema struct{ Properties map[string]json.RawMessage }
		if err := json.Unmarshal(o.Schema, &schema); err != nil {
			t.Fatal(err)
		}
		if len(schema.Properties) == 0 {
			continue
		}
		if err := o.CheckBody(map[string]any{"mistyped": "x"}); !strings.Contains(fmt.Sprint(err), "mistyped") {
			t.Errorf("%s answers a mistyped field with %v", name, err)
		}
		for field := range schema.Properties {
			comesBack := strings.HasPrefix(name, "github_") && field == "milestone"
			if err := o.CheckBody(map[string]any{field: nil}); strings.Contains(fmt.Sprint(err), "body/"+field) == comesBack {
				t.Errorf("%s answers a null %s with %v", name, field, err)
			}
		}
	}
}

func TestEveryEnumHasAType(t *testing.T) {
	for name, o := range operations(t) {
		var schema struct {
			Properties map[string]struct{ Enum, Type json.RawMessage }
		}
		if err := json.Unmarshal(o.Schema, &schema); err != nil {
			t.Fatal(err)
		}
		for field, property := range schema.Properties {
			if property.Enum != nil && property.Type == nil {
				t.Errorf("%s has an enum with no type in %s, which some model APIs refuse", name, field)
			}
		}
	}
}
