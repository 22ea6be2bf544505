package config

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/config/secret"
	"github.com/writeproof/writeproof/internal/config/source"
	"github.com/writeproof/writeproof/internal/task"
)

// blogYAML puts a further target key on line 4, and the operation's keys on line 6.
func blogYAML(target, operation string) string {
	return "targets:\n  blog:\n    base_url: https://blog.example/api\n    " + target + "\n    operations:\n      op: {" + operation + "}\n"
}

const (
	plain    = "risk: low, write: {path: /posts}"
	verified = "write: {path: /posts, id: .id}, read: {path: '/posts/{id}'}, compare: {title: .title}"
)

func parse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse("w.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func baseOf(t *testing.T, target *profile.Target) profile.Base {
	t.Helper()
	base, err := target.Base()
	if err != nil {
		t.Fatal(err)
	}
	return base
}

func save(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestDefaultsAreTheDocumentedOnesAndGuaranteeNothing(t *testing.T) {
	t.Parallel()
	c := parse(t, blogYAML("", verified+", lookup: {path: /posts, matches: '.[]', id: .id}"))
	blog := c.Targets["blog"]
	op := blog.Operations["op"]
	if c.Lease != 30*time.Second || c.Retention != 720*time.Hour || c.Replicas != 1 || blog.Concurrency != 16 || blog.Rate != (profile.Rate{}) ||
		blog.Retry != (task.Retry{Attempts: 20, Backoff: time.Second, MaxBackoff: 5 * time.Minute}) {
		t.Errorf("config %+v, target %+v", c, blog)
	}
	if op.Kind != task.Create || op.Risk != profile.Normal || op.Read.Wait != 5*time.Second || op.Lookup.MaxPages != 50 || !op.Lookup.BeforeWrite {
		t.Errorf("operation %+v", op)
	}
	if g := op.Guarantees(baseOf(t, blog)); g != (task.Guarantees{Profile: g.Profile, Timeout: 30 * time.Second, Margin: 2 * time.Second, MaxResends: 1}) {
		t.Errorf("guarantees %+v", g)
	}
}

func TestFileAsPeopleSaveItLoads(t *testing.T) {
	t.Parallel()
	text := "\uFEFFlease: 1M\n---\n---\nx-common: &common {risk: LOW, kind: create}\n" +
		blogYAML("rate: 90 / M", "<<: [*common], kind: Update, write: {method: patch, path: 'posts/{id}', conditional: Yes}")
	c := parse(t, strings.ReplaceAll(text, "\n", "\r\n"))
	op := c.Targets["blog"].Operations["op"]
	if c.Lease != time.Minute || c.Targets["blog"].Rate != (profile.Rate{Count: 90, Per: time.Minute}) || op.Risk != profile.Low || op.Kind != task.Update ||
		op.Write.Method != http.MethodPatch || !op.Write.Conditional {
		t.Errorf("config %+v, operation %+v", c, op)
	}
}

func TestFaultHasItsLineAndCause(t *testing.T) {
	t.Parallel()
	for _, c := range [][2]string{
		{blogYAML("timout: 1s", plain), `:4: unknown key "timout" in blog. Did you mean "timeout"?`},
		{blogYAML("base_url: http://other.example", plain), `:4: "base_url" is already given on line 3`},
		{blogYAML("timeout: 30", plain), `:4: timeout: "30" is not a duration`},
		{blogYAML("timeout: 0s", plain), ":4: timeout is 0s"},
		{blogYAML("concurrency: 0", plain), ":4: concurrency"},
		{blogYAML("rate: 10", plain), ":4: rate"},
		{blogYAML("headers: {A: '${WRITEPROOF_UNSET}'}", plain), ":4: the variable WRITEPROOF_UNSET is not set"},
		{blogYAML("headers: {A: '${file:missing}'}", plain), ":4: cannot read"},
		{blogYAML("headers: {a: b, A: c}", plain), ":4: the header A is given twice"},
		{blogYAML("classify: '.a |'", plain), ":4: classify is not a valid jq"},
		{blogYAML("idempotency: {honored_for: 1h}", plain), ":6: honored_for cannot hold"},
		{blogYAML("", "write: {path: /posts}"), ":6: op has no way to verify"},
		{blogYAML("", "kind: delete, write: {path: /p}, compare: {a: .a}"), `Add "read"`},
		{blogYAML("", "risk: low"), ":6: op has no write"},
		{blogYAML("", "risk: low, write: {}"), ":6: write has no path"},
		{blogYAML("", "risk: low, write: {path: '/p/{id'}"), "braces"},
		{blogYAML("", "risk: low, write: {path: '/p/../q'}"), `".."`},
		{blogYAML("", "risk: low, write: {path: 'https://other.example/p'}"), "whole URL"},
		{blogYAML("", "risk: low, write: {path: /p, body: {a: $body.a}}"), "single quotes"},
		{blogYAML("", plain+", kind: upsert"), "one of create, update, delete"},
		{blogYAML("", plain+", require: $status"), "$status"},
		{blogYAML("", plain+", settles_in: 1s"), "settles_in needs"},
		{blogYAML("", plain+", kind: update, replaces: true"), "replaces"},
		{blogYAML("", plain+", kind: update, lookup: {path: /p, matches: .}"), "for creates"},
		{blogYAML("", plain+", read: {path: /p, method: DELETE}"), "changes things"},
		{blogYAML("", plain+", lookup: {path: /p}"), "no matches"},
		{blogYAML("", verified+", lookup: {path: /p, matches: .}"), `Add "id"`},
		{blogYAML("", plain+", ordered: true"), "ordered needs"},
		{blogYAML("", plain+", max_resends: 4"), "from 1 to 3"},
		{blogYAML("", plain+", kind: update, duplicate_window: 1m"), "is for creates"},
		{blogYAML("", plain+", duplicate_window: 31d"), ":6: duplicate_window is longer than retention"},
		{blogYAML("", plain+", job: {id: .job}"), "job has no state"},
		{blogYAML("queries: {op: {path: /p}}", plain), "both an operation and a query"},
		{blogYAML("queries: {q: {path: /p, method: DELETE}}", plain), "changes things"},
		{blogYAML("headers: {Accept-Encoding: br}", plain), "identity or gzip"},
		{blogYAML("", "risk: low, write: {tool: add}"), `unknown key "tool"`},
		{"targets: {a: {mcp: {command: [a], url: 'http://a.example'}}}", "exactly one"},
		{"targets: {a: {mcp: {command: a --stdio}}}", "a list"},
		{"targets: {a: {mcp: {command: [a]}, headers: {A: b}}}", "headers has no effect"},
		{"targets: {a: {mcp: {command: [a]}, operations: {op: {risk: low, write: {arguments: $body}}}}}", "has no tool"},
		{"targets: {a: {mcp: {command: [a]}, operations: {op: {risk: low, kind: update, write: {tool: t, conditional: true}}}}}", "Use $if_match"},
		{blogYAML("headers: {A: '${user_token}'}", plain), `a target that has "user_token"`},
		{blogYAML("user_token: {file: 'tokens/{user}'}", plain), "no request would have the user's token"},
		{blogYAML("user_token: {file: tokens/ann}", plain), "lacks {user}"},
		{blogYAML("user_token: {url: 'https://vault.example/ann'}", plain), "lacks {user}"},
		{blogYAML("user_token: {url: 'https://{user}.vault.example/'}", plain), "a fixed host"},
		{blogYAML("user_token: {url: 'https://vault.example{user}'}", plain), "a fixed host"},
		{blogYAML("user_token: {url: 'https://vault.example/{user}', file: '{user}'}", plain), "exactly one"},
		{"targets: {a: {mcp: {command: [a]}, user_token: {file: '{user}'}}}", "user_token has no effect"},
		{"\nlease: 10ms", ":2: lease is 10ms"},
		{"targets: {a.b: {base_url: 'http://a.example'}}", "cannot name a target"},
		{"targets: {a: {base_url: a.example}}", "not an http or https URL"},
		{"targets: {a: {}}", "no base_url"},
		{"targets: &a {<<: *a}", "its own mapping"},
		{"lease: 1s\n\tmargin: 1s", ":2: not valid YAML"},
	} {
		if _, err := Parse("w.yaml", []byte(c[0])); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%s\ngot %v\nwant %s", c[0], err, c[1])
		}
	}
}

func TestAllFaultsComeAtOnce(t *testing.T) {
	t.Parallel()
	_, err := Parse("w.yaml", []byte(blogYAML("timout: 1s", "risk: low")+"replicas: 9"))
	if faults, _ := errors.AsType[source.Faults](err); len(faults) != 3 || faults[0].Line != 4 || faults[1].Line != 6 || faults[2].Line != 7 {
		t.Errorf("got %v", err)
	}
}

func TestFaultNeverPrintsASecret(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		blogYAML("basic_auth: {user: a, password:hunter2}", plain), blogYAML("basic_auth: {user: a, password: x,hunter2}", plain),
		blogYAML("basic_auth: {user: a, password: *hunter2}", plain), blogYAML("basic_auth: a:hunter2", plain),
		blogYAML("headers: {Authorization Bearer hunter2}", plain), blogYAML(`headers: {Authorization: "hunter2\nx"}`, plain),
		blogYAML("headers: {Authorization: 'a${hunter2'}", plain), "targets: {a: {base_url: 'http://a:hunter2@b:port'}}",
	} {
		if _, err := Parse("w.yaml", []byte(text)); err == nil || strings.Contains(strings.ToLower(err.Error()), "hunter2") {
			t.Errorf("%s\ngot %v", text, err)
		}
	}
}

func TestFilesAndFoldersMakeOneConfiguration(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := save(t, dir, "a.yaml", "lease: 60s\n"+blogYAML("", plain))
	save(t, dir, "b.YML", "lease: 1m\ntargets: {wiki: {base_url: 'http://wiki.example'}}")
	save(t, dir, "notes.txt", "not: [yaml")
	if c, err := Load(dir, first); err != nil || len(c.Targets) != 2 || c.Lease != time.Minute {
		t.Fatalf("got %+v, %v", c, err)
	}
	_, err := Load(dir, save(t, t.TempDir(), "c.yaml", "lease: 2m\n"+blogYAML("", plain)))
	for _, place := range []string{"c.yaml:1", "a.yaml:1", "c.yaml:3", "a.yaml:3"} {
		if err == nil || !strings.Contains(err.Error(), place) {
			t.Errorf("%s is not named in: %v", place, err)
		}
	}
	if _, err := Load(t.TempDir()); err == nil {
		t.Error("an empty folder loaded")
	}
	if _, err := Load(); err == nil || !strings.Contains(err.Error(), "worker init") {
		t.Errorf("without a file: %v", err)
	}
}

func TestVariablesAreExpandedAndSecretOnesHidden(t *testing.T) {
	t.Setenv("WP_TOKEN", "s3cr/et+1")
	t.Setenv("WP_REGION", "north")
	t.Setenv("WP_LONG", "0123456789abcdef")
	blog := parse(t, blogYAML("headers: {A: '${WP_TOKEN} ${WP_REGION} ${WP_LONG} $${X}'}", plain)).Targets["blog"]
	header := http.Header{}
	if err := blog.SetHeaders(header, &profile.Request{}, baseOf(t, blog), ""); err != nil || header.Get("A") != "s3cr/et+1 north 0123456789abcdef ${X}" {
		t.Errorf("expanded to %q, %v", header, err)
	}
	got := blog.Secrets.Redact(`s3cr/et+1 s3cr%2Fet%2B1 s3cr\/et+1 0123456789abcdef north`)
	if got != strings.Repeat(secret.Mask+" ", 4)+"north" {
		t.Errorf("redacted to %q", got)
	}
}

func TestProfileDigestFollowsRequestsAndGuaranteesOnly(t *testing.T) {
	t.Parallel()
	text := blogYAML("headers: {Authorization: Bearer first, X-Tenant: acme}\n    basic_auth: null\n    timeout: 5s\n    idempotency: {header: K, honored_for: 1h}",
		verified+", settles_in: 1m")
	text = strings.Replace(text, "https://blog.example/api", "https://me:pass1@blog.example/api?api_key=key1&v=1", 1)
	digest := func(text string) string {
		blog := parse(t, text).Targets["blog"]
		return blog.Operations["op"].Guarantees(baseOf(t, blog)).Profile
	}
	// Claims store the digest: a change here takes the grounds from every send in flight during an upgrade.
	const want = "sha256:bfe0c5f8bf2ad0c42185358484c2e3b7eb69399a310d7ff16159ef83ce028a2c"
	if got := digest(text); got != want {
		t.Errorf("the digest is %s", got)
	}
	for change, same := range map[[2]string]bool{
		{"first", "second"}: true, {"pass1", "pass2"}: true, {"key1", "key2"}: true, {"5s", "9s"}: true, {"1h", "60m"}: true,
		{".title", ".name"}: true, {"{id}'", "{id}', wait: 1s"}: true,
		{"acme", "other"}: false, {"me:", "you:"}: false, {"v=1", "v=2"}: false, {"blog.example", "new.example"}: false,
		{"1h", "2h"}: false, {"header: K", "header: L"}: false, {"1m", "2m"}: false, {"id: .id", "id: .n"}: false,
		{"/posts,", "/pages,"}: false, {"/posts/", "/pages/"}: false, {"id: .id", "id: .id, conditional: true"}: false,
		{"id: .id", "id: .id, body: $params"}: false, {"timeout: 5s", "classify: .class"}: false,
	} {
		if got := digest(strings.Replace(text, change[0], change[1], 1)); (got == want) != same {
			t.Errorf("%q: same digest is %t", change, !same)
		}
	}
}

func TestExplainSaysWhatIsGuaranteedAndWhatGoesToReview(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ operation, guaranteed, review, note string }{
		{verified, "compared (title)", "Every unclear send", ""},
		{plain, "", "Every unclear send", "unverified"},
		{verified + ", idempotency: {header: K, honored_for: 24h}", "honors for 24h", "honored_for", ""},
		{verified + ", idempotency: {header: K, honored_for: 10s}", "", "Every unclear send", "never covers"},
		{verified + ", settles_in: 2m, lookup: {path: /p, matches: ., id: .id}", "no trace 2m", "several matches", "resource_key"},
		{plain + ", compare: {a: .a}, lookup: {by: content, path: /p, matches: .}", "never skips", "its own", "if its list is long"},
		{verified + ", settles_in: 2m, risk: high", "", "approval", "settles_in has no effect"},
		{verified + ", kind: update", "looked for", "not found", "reading first"},
	} {
		e := parse(t, blogYAML("", c.operation)).Targets["blog"].Explain("op")
		has := func(list []string, want string) bool { return strings.Contains(strings.Join(list, " "), want) }
		if !has(e.Guaranteed, c.guaranteed) || !has(e.Review, c.review) || !has(e.Notes, c.note) {
			t.Errorf("%s: %+v", c.operation, e)
		}
	}
}

func TestCredentialsWithinACommandAreSecrets(t *testing.T) {
	t.Parallel()
	server := parse(t, `targets: {a: {mcp: {
  command: [server, --api-key, hidden-one, --token=hidden-two, --header, "X: Bearer hidden-three", --author, somebody, --root, /srv/files],
  env: {HEADERS: '{"a": [{"X-Api-Key": "hidden-four"}], "Version": "2022-06-28"}', DB: "db://me:hidden-five@host", PRIVATE_KEY: "hidden-six\nhidden-seven"}}}}`).Targets["a"]
	const shown = "somebody /srv/files 2022-06-28"
	got := server.Secrets.Redact("hidden-one hidden-two hidden-three hidden-four hidden-five hidden-six hidden-seven " + shown)
	if got != strings.Repeat(secret.Mask+" ", 7)+shown {
		t.Errorf("redacted to %q", got)
	}
}
