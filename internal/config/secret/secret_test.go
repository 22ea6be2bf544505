package secret

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
)

func TestSecretIsFoundInAnySpelling(t *testing.T) {
	inJSON := func(text string) string {
		quoted, _ := json.Marshal(text)
		return strings.ReplaceAll(string(quoted[1:len(quoted)-1]), "/", `\/`)
	}
	each := func(format string) func(string) string {
		return func(text string) (spelled string) {
			for _, r := range text {
				if isEscapable(r) && (r < 0x80 || format[0] == '&') {
					spelled += fmt.Sprintf(format, r)
				} else {
					spelled += string(r)
				}
			}
			return spelled
		}
	}
	spellings := []func(string) string{
		inJSON, url.QueryEscape, url.PathEscape, html.EscapeString, each("%%%02x"), each("&#%d;"), each("&#x%X;"), each(`\u%04X`),
		func(text string) string { return inJSON(inJSON(text)) },
		func(text string) string { return url.PathEscape(url.PathEscape(text)) },
		func(text string) string { return inJSON(html.EscapeString(text)) },
	}
	random, alphabet := rand.New(rand.NewPCG(1, 2)), []rune("/+= \"'<>&%\\-é中\n")
	for range 200 {
		part := func() string { return string(alphabet[random.IntN(len(alphabet))]) + []string{"", "x"}[random.IntN(2)] }
		text := "Begin" + part() + part() + part() + part() + "End"
		var s Set
		s.Add(text)
		for i, spell := range spellings {
			if got := s.Redact("no such token: " + spell(text) + "."); got != "no such token: "+Mask+"." {
				t.Fatalf("spelling %d of %q gives %q", i, text, got)
			}
		}
	}
}

func TestLongerSecretIsHiddenWholeAndOtherTextStays(t *testing.T) {
	var s Set
	s.Add("abcd", "abcd/efgh", "xyz")
	if got := s.Redact("abcd%2fefgh abcd ABCD xyz"); got != Mask+" "+Mask+" ABCD xyz" {
		t.Errorf("got %q", got)
	}
}

func TestSecretInBase64IsOverwrittenAndTheRestStays(t *testing.T) {
	const token = "tok?en>>~Hn4bYc7vXw2p"
	var s Set
	s.Add(token)
	same := func(text string) string { return text }
	wrap := func(text string) (lines string) {
		for ; len(text) > 10; text = text[10:] {
			lines += text[:10] + "\r\n"
		}
		return lines + text
	}
	inJSON, fromJSON := strings.NewReplacer("/", `\/`, "+", `\u002B`, "\r\n", `\r\n`), strings.NewReplacer(`\/`, "/", `\u002B`, "+", `\r\n`, "")
	for i, spelling := range []struct{ to, from func(string) string }{
		{same, same}, {wrap, same},
		{func(text string) string { return inJSON.Replace(wrap(text)) }, fromJSON.Replace},
		{url.QueryEscape, strings.NewReplacer("%2F", "/", "%2B", "+", "%3D", "=").Replace},
		{strings.NewReplacer("+", "-", "/", "_").Replace, strings.NewReplacer("-", "+", "_", "/").Replace},
	} {
		for n := range 36 {
			prefix, before, after := "data:"[:n%4], "\xff?>"[:n/4%3], "\xfe?>"[:n/12]
			redacted := s.Redact(prefix + spelling.to(base64.StdEncoding.EncodeToString([]byte(before+token+after))))
			got, err := base64.StdEncoding.DecodeString(spelling.from(strings.TrimPrefix(redacted, prefix)))
			if want := before + maskOfSameLength(token) + after; string(got) != want || err != nil {
				t.Fatalf("spelling %d gives %q, %v; want %q", i, got, err, want)
			}
		}
	}
}

func TestPoolRemembersEarlierSetsAndSharesLongSecrets(t *testing.T) {
	var pool Pool
	var first, second, other Set
	first.Add("first")
	pool.Join("blog", &first)
	second.Add("second")
	pool.Join("blog", &second)
	first.Add("fetched-late")
	other.Add("admin", "a-long-token-of-the-shop")
	pool.Join("shop", &other)
	for i := range maxRotated - 1 {
		second.Add(fmt.Sprint("access-", i))
	}
	want := strings.Repeat(Mask+" ", 4) + "admin"
	for _, s := range []*Set{&first, &second} {
		if got := s.Redact("first second fetched-late a-long-token-of-the-shop admin"); got != want {
			t.Errorf("got %q", got)
		}
	}
}

func BenchmarkRedactCleanText(b *testing.B) {
	var s Set
	s.Add("Bearer Hn4bYc7vXw2pLmZr9t", "Hn4bYc7vXw2pLmZr9t")
	text := strings.Repeat(`{"title": "Hello, world", "id": 12345678},`, 25)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		s.Redact(text)
	}
}

func TestEveryCredentialIsAlsoHidden(t *testing.T) {
	for name, want := range map[string]bool{"DB_PWD": true, "GITHUB_PAT": true, "jwt": true, "sig": true, "SLACK_WEBHOOK_URL": true, "PWD": false, "session_id": false, "design": false} {
		if Suspected(name) != want {
			t.Errorf("Suspected(%q) is not %v", name, want)
		}
	}
}
