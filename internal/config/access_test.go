package config

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/internal/config/profile"
)

func withAbout(about string) string {
	return `targets: {t: {base_url: "https://t.invalid", operations: {o: {risk: low, ` + about +
		` write: {path: "/{owner}/{id}{?page}", id: $token, query: {ref: $params.branch}}}}}}`
}

func describedOperation(t *testing.T, about string) (*profile.Target, *profile.Operation) {
	t.Helper()
	config, err := Parse("c.yaml", []byte(withAbout(about)))
	if err != nil {
		t.Fatal(err)
	}
	return config.Targets["t"], config.Targets["t"].Operations["o"]
}

func TestBadAccessAndSchemasStopTheWorker(t *testing.T) {
	t.Parallel()
	local := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(local, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for text, mention := range map[string]string{
		`access: {name: a}`:                                                                           "must be a list",
		`access: [{name: a, role: agent}]`:                                                            "needs name, role and token",
		`access: [{name: a, role: admin, token: s3cret}]`:                                             "agent, viewer, reviewer",
		`access: [{name: a.b, role: agent, token: s3cret}]`:                                           "name of an agent",
		`access: [{name: a, role: agent, token: ""}]`:                                                 "is empty",
		`access: [{name: a, role: agent, token: "s3cret s3cret"}]`:                                    "visible ASCII",
		`access: [{name: a, role: agent, token: "${NOT_SET_ANYWHERE}"}]`:                              "NOT_SET_ANYWHERE",
		`access: [&a {name: a, role: agent, token: s3cret}, {<<: *a, role: viewer}]`:                  "same token",
		`{public_url: "https://w.example", access: [{name: a, role: agent, token: fifteen-bytes-x}]}`: "at least 16 bytes",
		`tls: {cert_file: c.pem}`:                                                                     "key_file",
		`tls: {cert_file: c.pem, key_file: k.pem}`:                                                    "c.pem",
		`public_url: writeproof.example.com`:                                                          "http or https",
		withAbout(`schema: text,`):                                                                    "JSON Schema object",
		withAbout(`schema: {type: strng},`):                                                           "schema/type",
		withAbout(`schema: {maximum: .inf},`):                                                         "not a number",
		withAbout(`schema: {maximum: 1e-999999999},`):                                                 "too long",
		withAbout(`schema: {$ref: "file://` + local + `"},`):                                          "nothing is loaded",
		withAbout(`schema: {$ref: other.json},`):                                                      "nothing is loaded",
		withAbout(`schema: {$schema: "https://schemas.invalid/meta"},`):                               "nothing is loaded",
		withAbout(`schema: &self {allOf: [*self, *self]},`):                                           "nests deeper",
		withAbout(`description: ` + strings.Repeat("x", 5000) + `,`):                                  "Shorten",
	} {
		if _, err := Parse("c.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), mention) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%.200s gives %v, want %q", text, err, mention)
		}
	}
}

func TestSchemaComparesEveryDigit(t *testing.T) {
	t.Parallel()
	_, o := describedOperation(t, `schema: {type: [integer, null], maximum: 123456789012345678901234567890},`)
	for body, fits := range map[any]bool{
		nil: true, json.Number("123456789012345678901234567890"): true, json.Number("123456789012345678901234567891"): false,
		json.Number("1.0"): true, json.Number("1.00000000000000000001"): false, "1": false,
	} {
		if err := o.CheckBody(body); (err == nil) != fits {
			t.Errorf("%v gives %v", body, err)
		}
	}
}

func TestDescriptionAndSchemaLeaveTheDigestAlone(t *testing.T) {
	t.Parallel()
	target, plain := describedOperation(t, "")
	_, described := describedOperation(t, `description: Writes., schema: {type: object},`)
	base, err := target.Base()
	if err != nil || plain.Guarantees(base) != described.Guarantees(base) {
		t.Errorf("the guarantees differ: %v", err)
	}
}

func TestParamsAreThoseOfPathsAndExpressions(t *testing.T) {
	t.Parallel()
	if _, o := describedOperation(t, ""); !maps.Equal(o.Params(), map[string]bool{"owner": true, "page": false, "branch": false}) {
		t.Errorf("got %v", o.Params())
	}
}

func TestShortTokenPutIntoAFileOpensNothingOnAnExposedWorker(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	rotate := func(token string) {
		if err := os.WriteFile(filepath.Join(folder, "token"), []byte(token), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	rotate("sixteen-bytes-xx")
	config, err := Parse(filepath.Join(folder, "c.yaml"), []byte(`{public_url: "https://w.example", access: [{name: a, role: agent, token: "${file:token}"}]}`))
	if err != nil {
		t.Fatal(err)
	}
	for token, want := range map[string]bool{"sixteen-bytes-yy": true, "short": false} {
		rotate(token)
		if _, known := config.Access.Identify(token); known != want {
			t.Errorf("the token %q is known: %t", token, known)
		}
	}
}
