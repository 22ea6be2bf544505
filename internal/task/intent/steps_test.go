package intent

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
)

func withFields(fields string) (*Intent, error) {
	return Parse([]byte(`{"key": "k", "operation": "op", ` + fields + `}`))
}

func from(places ...string) string {
	for i, place := range places {
		places[i] = fmt.Sprintf(`%q: {"key": "a", "path": "/resource/id"}`, place)
	}
	return `"from": {` + strings.Join(places, ", ") + `}`
}

func TestBadStepsNameTheirField(t *testing.T) {
	var many []string
	for i := range wire.MaxDependencies + 1 {
		many = append(many, fmt.Sprint("/body/", i))
	}
	for fields, want := range map[string]string{
		`"after": "a"`:   `"after" must be an array`,
		`"after": [1]`:   `each item of "after"`,
		`"after": [""]`:  `each item of "after"`,
		`"after": ["k"]`: `"after" names the intent's own key`,
		`"after": ["a"` + strings.Repeat(`, "a"`, 32) + `]`:             `"after" has 33 keys`,
		`"allow_duplicate": "yes"`:                                      `"allow_duplicate" must be true or false`,
		`"from": []`:                                                    `"from" must be an object`,
		`"from": {"/body/a": "x"}`:                                      `must have a "key"`,
		`"from": {"/body/a": {"key": "a"}}`:                             `must have a "key"`,
		`"from": {"/body/a": {"key": "k", "path": "/x"}}`:               `"from" names the intent's own key`,
		`"from": {"/body/a": {"key": "a", "path": "id"}}`:               `the path "id" is not a JSON Pointer`,
		`"from": {"/body/a": {"key": "a", "path": "/x", "default": 1}}`: `and nothing else`,
		from(many...):       `"from" has 33 values`,
		from("body/a"):      `"body/a" is not a JSON Pointer`,
		from("/body/~2"):    `is not a JSON Pointer`,
		from("/key"):        `must be /if_match`,
		from("/bodyguard"):  `must be /if_match`,
		from("/params"):     `must be /if_match`,
		from("/params/a/b"): `must be /if_match`,
		from("/if_match/a"): `must be /if_match`,
		from("/body" + strings.Repeat("/a", 100)):      `nests deeper`,
		from("/body/a", "/body/a/b"):                   `neither an object nor an array`,
		from("/if_match") + `, "if_match": "v1"`:       `"/if_match" is not empty`,
		from("/params/id") + `, "params": {"id": 1}`:   `"/params/id" is not empty`,
		from("/body/a") + `, "body": {"a": false}`:     `"/body/a" is not empty`,
		from("/body/a") + `, "body": "text"`:           `neither an object nor an array`,
		from("/body/a/2") + `, "body": {"a": [1]}`:     `has no index "2"`,
		from("/body/a/00") + `, "body": {"a": [null]}`: `has no index "00"`,
	} {
		if in, err := withFields(fields); err == nil || !strings.Contains(err.Error(), want) || in.Key != "k" {
			t.Errorf("%.80s gives %v, want %s", fields, err, want)
		}
	}
}

func TestStepsInTheFingerprint(t *testing.T) {
	fingerprint := func(fields string) string {
		in, err := withFields(`"body": {}, ` + fields)
		if err != nil {
			t.Fatal(err)
		}
		return in.Fingerprint("blog")
	}
	plain := fingerprint(`"metadata": null`)
	for _, fields := range []string{`"after": []`, `"after": null`, `"from": {}`, `"allow_duplicate": true`} {
		if fingerprint(fields) != plain {
			t.Errorf("%s changes the fingerprint", fields)
		}
	}
	seen := map[string]bool{plain: true}
	for _, fields := range []string{
		`"after": ["a"]`, `"after": ["a", "b"]`, from("/body/x"), from("/body/y"), from("/body/x") + `, "after": ["a"]`,
		`"from": {"/body/x": {"key": "b", "path": "/resource/id"}}`, `"from": {"/body/x": {"key": "a", "path": "/task"}}`,
	} {
		if seen[fingerprint(fields)] {
			t.Errorf("%s has the fingerprint of another intent", fields)
		}
		seen[fingerprint(fields)] = true
	}
}

func TestFill(t *testing.T) {
	for _, c := range []struct{ fields, value, want string }{
		{from("/params/id") + `, "body": {"b": 1.0, "a": 1}`, `7`, `{"b": 1.0, "a": 1} {"id":7} `},
		{from("/if_match"), `7`, `  7`},
		{from("/body"), `{"a":"<"}`, `{"a":"<"}  `},
		{from("/body/a~1b/~0") + `, "body": {"n": 12345678901234567890.10}`, `"x"`, `{"a/b":{"~":"x"},"n":12345678901234567890.10}  `},
		{from("/body/l/0", "/body/l/1/id", "/body/l/2") + `, "body": {"l": [null, {}]}`, `1`, `{"l":[1,{"id":1},1]}  `},
		{from("/body/-") + `, "body": [0]`, `1`, `[0,1]  `},
		{from("/params/id"), `[[1]]`, `with the values of "from", "id" in "params" must be a string or a number, or an array of them`},
		{from("/if_match"), `""`, `with the values of "from", "if_match" has 0 bytes, and must have 1 to 4096`},
		{from("/body/a"), strings.Repeat("[", 99) + strings.Repeat("]", 99), `with the values of "from", in "body": it nests deeper than the limit of 100 levels`},
		{from("/body/a", "/body/b"), `"` + strings.Repeat("x", 300<<10) + `"`, `with the values of "from" the intent has 614543 bytes, and the limit is 524288 (512 KiB)`},
	} {
		in, err := withFields(c.fields)
		if err != nil {
			t.Fatal(err)
		}
		values, fingerprint := map[string][]byte{}, in.Fingerprint("blog")
		for _, from := range in.From {
			values[from.Place] = []byte(c.value)
		}
		filled, err := in.Fill(values)
		err = cmp.Or(in.CheckSize(values), err)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%s %s %s", filled.RawBody, filled.RawParams, filled.IfMatch)
			if filled.Unfilled() || filled.Fingerprint("blog") != fingerprint || in.Fingerprint("blog") != fingerprint {
				t.Errorf("%s: filling changes the intent as it was written", c.fields)
			}
		}
		if got != c.want {
			t.Errorf("%s gives\n%.200s, want\n%s", c.fields, got, c.want)
		}
	}
}

func TestTakeFindsValuesInAVerdict(t *testing.T) {
	v := wire.Verdict{Resource: wire.Resource{ID: "7"}, Result: []byte(`{"list": [12345678901234567890, false], "none": null}`)}
	for path, want := range map[string]string{
		"/resource/id": `"7"`, "/result/list/0": "12345678901234567890", "/result/list/1": "false",
		"/resource/url": "", "/result/none": "", "/result/list/2": "", "/resource/id/0": "",
	} {
		if got := (Copy{Source: wire.Source{Path: path}}).Take(v); string(got) != want {
			t.Errorf("%s gives %s, want %s", path, got, want)
		}
	}
}
