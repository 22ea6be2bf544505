package proxied

import (
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/config/secret"
)

// DropCredentialField takes an agent's token out of a form, where Slack's SDKs repeat their key.
func (r *Request) DropCredentialField(token string) {
	if mediaType, _ := r.mediaType(); mediaType != formType || len(r.Body) == 0 || startsLikeJSON(r.Body) {
		return
	}
	isCredential := func(f Field) bool { return f.Value == token && secret.IsCredential(f.Name) }
	pairs := slices.DeleteFunc(strings.Split(string(r.Body), "&"), func(pair string) bool {
		return slices.ContainsFunc(SplitQuery(pair), isCredential)
	})
	r.Body = []byte(strings.Join(pairs, "&"))
}

// Mentions reports whether a test holds for the path or the body, as it came or without its percent escapes.
func (r *Request) Mentions(holds func(text string) bool) bool {
	body := string(r.Body)
	return slices.ContainsFunc([]string{r.Path, unescape(r.Path), body, unescape(body)}, holds)
}
