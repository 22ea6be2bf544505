package profiles_test

import (
	"strings"
	"testing"

	"github.com/writeproof/writeproof/internal/profile"
	"github.com/writeproof/writeproof/profiles"
)

func TestEveryOperationDescribesItself(t *testing.T) {
	for _, p := range profiles.List() {
		for _, setting := range variables(string(p.Text)) {
			name, value, _ := strings.Cut(setting, "=")
			t.Setenv(name, value)
		}
		config, err := profile.Parse(p.Name, p.Text)
		if err != nil {
			t.Fatal(err)
		}
		for name, o := range config.Targets[p.Name].Operations {
			if o.Description == "" || o.Schema == nil {
				t.Errorf("%s of %s lacks a description or a schema", name, p.Name)
			}
		}
	}
}
