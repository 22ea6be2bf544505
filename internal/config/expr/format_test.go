package expr

import "testing"

func TestFormatOfTheBodyThatAnExpressionReads(t *testing.T) {
	t.Parallel()
	for want, texts := range map[Format][]string{
		Unread: {`$status == 204`, `length == 0`, `$headers.etag`, `. == null`},
		Whole:  {`.`, `. // ""`},
		JSON: {
			`.title`, `.items?[]?`, `.[]`, `(. // [])[]`, `select(.slug | test("a"))`, `.. | objects`, `del(._rev)`, `.data.card == null`,
			`if type == "string" then empty else .items[] end`, `if .id then . else empty end`, `. as $all | $all.a`, `{id}`,
			`first(.items[])`, `[.labels[]?.name]`, `try .a catch null`, `"\(.a)"`, `.title | ascii_downcase`,
		},
		Text: {`$bytes`, `split("\n")[] | {id: .}`, `.text? // .`, `if type == "string" then . else .text end`, `type == "string" and test("gone")`},
	} {
		for _, text := range texts {
			e, err := Compile(text, Response)
			if err != nil {
				t.Fatal(err)
			}
			if got := e.Format(); got != want {
				t.Errorf("%s has the format %d, want %d", text, got, want)
			}
		}
	}
}
