package rig

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/writeproof/writeproof/internal/task"
)

// Vault is a source for user_token. It answers 404 for a user whom it has no token for.
type Vault struct {
	url string

	mu     sync.Mutex
	tokens map[string]string
	asked  map[string]int
	down   bool
}

// NewVault serves these tokens, by user, until the test ends.
func NewVault(t testing.TB, tokens map[string]string) *Vault {
	v := &Vault{tokens: tokens, asked: map[string]int{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /connections/{user}", v.serve)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	v.url = server.URL
	return v
}

func (v *Vault) serve(w http.ResponseWriter, r *http.Request) {
	v.mu.Lock()
	defer v.mu.Unlock()
	user := r.PathValue("user")
	v.asked[user]++
	switch {
	case v.down:
		w.WriteHeader(http.StatusServiceUnavailable)
	case v.tokens[user] == "":
		w.WriteHeader(http.StatusNotFound)
	default:
		fmt.Fprintf(w, `{"access_token": %q}`, v.tokens[user])
	}
}

// Key is the target's key that takes tokens from the vault.
func (v *Vault) Key() string { return fmt.Sprintf(`user_token: {url: "%s/connections/{user}"}`, v.url) }

// TargetKeys is Key with a header that sends each token as a bearer token.
func (v *Vault) TargetKeys() string {
	return v.Key() + "\n" + `headers: {Authorization: "Bearer ${user_token}"}` + "\n"
}

// Set gives a user another token.
func (v *Vault) Set(user, token string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.tokens[user] = token
}

// SetDown makes the vault answer 503, or stops that.
func (v *Vault) SetDown(down bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.down = down
}

// Asked counts the requests for a user's token.
func (v *Vault) Asked(user string) int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.asked[user]
}

// ForUser gives an intent, which is a JSON object that has members, a user.
func ForUser(user, intent string) string { return `{"user": ` + JSON(user) + ", " + intent[1:] }

// AllStored is every message of every stream as one text, a line to each. A task's record is there
// a second time as JSON, since a part of it may be compressed.
func (r *Rig) AllStored() string {
	r.T.Helper()
	var text strings.Builder
	for _, stream := range r.Streams() {
		for _, m := range r.Stored(stream, ">") {
			fmt.Fprintf(&text, "%s %q %q\n", m.Subject, m.Header, m.Data)
			recordKey := strings.TrimPrefix(m.Subject, "$KV."+TaskBucket+".t.")
			if record, err := task.Decode(recordKey, m.Sequence, m.Data); err == nil {
				fmt.Fprintf(&text, "%s %s %q\n", m.Subject, JSON(record), record.Values)
			}
		}
	}
	return text.String()
}

// Lacks fails the test if a line of a text holds another text.
func Lacks(t testing.TB, what, text, unwanted string) {
	t.Helper()
	for line := range strings.Lines(text) {
		if strings.Contains(line, unwanted) {
			t.Errorf("%s holds %q: %.2000s", what, unwanted, line)
		}
	}
}
