package target

import (
	"net/url"
	"strings"
	"testing"
)

func TestArraysAreSentInTheirStyle(t *testing.T) {
	for arrays, want := range map[string]string{
		"null":                    "q=1&q=x o[0][k][0]=1&to[0]=a&to[1]=b",
		"repeat":                  "q=1&q=x o[0][k]=1&to=a&to=b",
		"brackets":                "q[]=1&q[]=x o[0][k][]=1&to[]=a&to[]=b",
		"indexes":                 "q[0]=1&q[1]=x o[0][k][0]=1&to[0]=a&to[1]=b",
		"{q: comma, to: pipe}":    "q=1,x o[0][k][0]=1&to=a|b",
		"{q: space, to: tab}":     "q=1 x o[0][k][0]=1&to=a\tb",
		"{o: repeat, other: tab}": "q=1&q=x o[0][k]=1&to[0]=a&to[1]=b",
	} {
		f := start(t, "", "write: {path: /mail, encoding: form, query: {q: $params.q, none: $params.none}, arrays: "+arrays+"}", answer(200, "{}"))
		f.send(`"params": {"q": [1, "x"], "none": []}, "body": {"to": ["a", "b"], "o": [{"k": [1]}], "empty": []}`)
		sent := f.requests()[0]
		if got, _ := url.QueryUnescape(sent.URL.RawQuery + " " + sent.body); got != want {
			t.Errorf("arrays: %s sends %q, want %q", arrays, got, want)
		}
	}
}

func TestArrayThatCannotBeSentIsInvalid(t *testing.T) {
	f := start(t, "", `write: {path: "/mail{?tag}", query: {q: $params.q}, arrays: comma}`, answer(200, "{}"))
	for params, want := range map[string]string{
		`{"q": ["a,b"]}`: "an item has a comma",
		`{"tag": ["a"]}`: "params.tag is of type array",
		`{"id": [1]}`:    "params.id is of type array",
	} {
		if _, err := f.try(`"params": ` + params); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", params, err, want)
		}
	}
}

func TestTargetsSettlesInSkipsWhatCannotShowAbsence(t *testing.T) {
	const list = `compare: {text: .text}, lookup: {path: /posts, matches: ".[]", id: .id, by: `
	for operation, want := range map[string]string{
		post:                                   "none",
		post + `, read: {path: "/posts/{id}"}`: "none",
		`write: {path: /posts, id: $token}, read: {path: "/posts/{id}"}`: "1m0s",
		post + ", " + list + "key}":                                      "1m0s",
		post + ", " + list + "name}":                                     "1m0s",
		post + ", " + list + "name}, settles_in: 0s":                     "0s",
		post + ", " + list + "content}":                                  "none",
		post + ", " + list + "content}, settles_in: 5s":                  "5s",
	} {
		got := "none"
		if g := start(t, "settles_in: 1m,", operation, answer(200, "{}")).bind("").Plan().Guarantees; g.Settles {
			got = g.SettlesIn.String()
		}
		if got != want {
			t.Errorf("%s settles in %s, want %s", operation, got, want)
		}
	}
}
