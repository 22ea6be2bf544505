package intent

import "testing"

func TestABrokenIntentKeepsItsUser(t *testing.T) {
	for data, want := range map[string]string{
		`{"body": "half an emoji \ud83d", "user": "ann"}`:              "ann",
		"{\"body\": \"two\nlines\", \"user\" : \"\\u0061nn\"}":         "ann",
		`{"body": {"n": NaN, "user": "bob"}, "user": "ann"}`:           "ann",
		`{"body": {"a": "\"}", "a": 2, "user": "bob"}, "user": "ann"}`: "ann",
		`{"body": {oops}, "key": "user", "user": "ann"}`:               "ann",
		`{"body": {"n": NaN, "user": "bob"}}`:                          "",
		`{"body": {oops}, "user": 7, "key": "k"}`:                      "",
		`{"body": {oops}, "user": "an`:                                 "",
		`{"body": {oops}, "user":`:                                     "",
	} {
		in, err := Parse([]byte(data))
		if err == nil || in.User != want {
			t.Errorf("%s: the user is %q, want %q; the error is %v", data, in.User, want, err)
		}
	}
}
