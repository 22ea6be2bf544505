package expr

import "testing"

func TestTidyKeepsOnlyRealDifferences(t *testing.T) {
	for _, c := range []struct {
		a, b any
		same bool
	}{
		{" one\r\ntwo\n", "one\ntwo", true},
		{"one two", "one  two", false},
		{"2031-06-01T12:00:00+02:00", "2031-06-01T10:00:00.000Z", true},
		{"2031-06-01 12:00:00 +0200", "2031-06-01t10:00z", true},
		{"Sun, 01 Jun 2031 10:00:00 GMT", "2031-06-01T10:00:00", true},
		{"2031-06-01", "2031-06-01T00:00:00Z", true},
		{"2031-06-01T10:00:00+02:00", "2031-06-01T10:00:00Z", false},
		{"2031-06-01T10:00:00.5Z", "2031-06-01T10:00:00Z", false},
		{"Sun, 01 Jun 2031 10:00:00 EST", "2031-06-01T10:00:00Z", false},
		{"2031-02-31", "2031-03-03", false},
		{map[string]any{"a": []any{"x "}}, map[string]any{"a": []any{"x"}}, true},
		{"1", 1, false},
	} {
		e, err := Compile("map(tidy) | .[0] == .[1]", Intent)
		if err != nil {
			t.Fatal(err)
		}
		if same, err := e.One([]any{c.a, c.b}, &Vars{}); err != nil || same != c.same {
			t.Errorf("%q and %q: the same is %v, %v", c.a, c.b, same, err)
		}
	}
}
