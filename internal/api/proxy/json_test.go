package proxy

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/internal/config/profile"
)

func exchangeFor(t *testing.T, baseURL string) *exchange {
	t.Helper()
	base, err := url.Parse(baseURL)
	if err != nil {
		t.Fatal(err)
	}
	return &exchange{r: &http.Request{Host: "proxy:1"}, base: profile.Base{URL: base}}
}

func TestOnlyAddressesUnderTheBaseAreRewritten(t *testing.T) {
	x := exchangeFor(t, "https://api.example/v1/")
	for _, rest := range []string{"/v1", "/v1/a?b=c#d", "/v1?page=2", "/v1/issues{/number}", "/v1{?page}"} {
		for _, origin := range []string{"https://api.example", "HTTPS://API.example:443", "http://api.example", "//api.example"} {
			if got := x.rewriteAddress(origin + rest); got != "http://proxy:1"+rest {
				t.Errorf("%s gives %s", origin+rest, got)
			}
		}
	}
	for _, other := range []string{
		"", "/v1/a", "https://api.example/v10", "https://api.example/", "https://api.example:8443/v1", "https://api.example.net/v1",
		"https://api.example@other.example/v1", "ssh://api.example/v1", "see https://api.example/v1", "/login?to=https://api.example/v1",
	} {
		if got := x.rewriteAddress(other); got != other {
			t.Errorf("%s gives %s", other, got)
		}
	}
}

func TestJSONChangesOnlyInItsAddressesWhereverItIsSplit(t *testing.T) {
	x := exchangeFor(t, "https://api.example/v1")
	spell := strings.NewReplacer("THEIRS", "https://api.example/v1", "OURS", "http://proxy:1/v1").Replace
	long := strings.Repeat("a", maxStringBytes)
	for text, want := range map[string]string{
		`{"url":"THEIRS/a", "n": 1.50, "issue_url" :` + "\n" + ` "THEIRS?a&b"}`:  `{"url":"OURS/a", "n": 1.50, "issue_url" :` + "\n" + ` "OURS?a&b"}`,
		`[{"self": {"href": "https:\/\/api.example\/v1\/a"}, "prev": "THEIRS"}]`: `[{"self": {"href": "OURS/a"}, "prev": "OURS"}]`,
		`{"a": "\\", "next": "THEIRS"}`:                                          `{"a": "\\", "next": "OURS"}`,
		`{"text": "THEIRS", "curl": "THEIRS", "a": ["url", "THEIRS"]}`:           "",
		`{"a": "url", "THEIRS": 1, "url": null, "b": "THEIRS"}`:                  "",
		`{"text": "{\"url\": \"THEIRS\"} \u0041\u00e9"}`:                         "",
		`{"url": "https:\/\/other.example"}`:                                     "",
		`{"url": "THEIRS/cut \u00`:                                               "",
		`{"url": "THEIRS/` + long + `"}`:                                         "",
	} {
		if want == "" {
			want = text
		}
		text, want = spell(text), spell(want)
		for at := 0; at < len(text); at += 1 + len(text)/200 {
			var out strings.Builder
			r := &jsonRewriter{out: &out, rewrite: x.rewriteAddress}
			_, _ = r.Write([]byte(text[:at]))
			_, _ = r.Write([]byte(text[at:]))
			if err := r.Close(); err != nil || out.String() != want {
				t.Fatalf("split at %d, %.200s gives %.200s: %v", at, text, out.String(), err)
			}
		}
	}
}
