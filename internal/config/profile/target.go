package profile

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/secret"
	"github.com/writeproof/writeproof/internal/config/source"
	"github.com/writeproof/writeproof/internal/task"
)

// ReadTarget reads one entry of "targets".
func ReadTarget(n source.Node) *Target {
	if !wire.ValidName(n.Key) {
		n.Fail("%.80q cannot name a target. Use 1 to 64 letters, digits, _ and -.", n.Key)
	}
	f := n.Fields("base_url", "mcp", "headers", "basic_auth", "oauth2", "user_token", "tls", "timeout", "concurrency", "rate", "retry", "breaker",
		"recheck", "cache_bust", "idempotency", "settles_in", "classify", "retry_after", "operations", "queries", "proxy")
	retry, recheck := f["retry"].Fields("attempts", "backoff", "max_backoff"), f["recheck"].Fields("after", "for")
	t := &Target{
		Name: n.Key, Source: n.Place(), Secrets: &secret.Set{}, Operations: map[string]*Operation{}, Queries: map[string]*Query{},
		Timeout:     f["timeout"].Duration(30*time.Second, time.Millisecond),
		Concurrency: 16,
		Rate:        readRate(f["rate"]),
		Breaker:     readBreaker(f["breaker"]),
		Retry: task.Retry{
			Attempts: retry["attempts"].Count(20, 1_000_000_000),
			Backoff:  retry["backoff"].Duration(time.Second, time.Millisecond),
		},
		Recheck:    Recheck{After: recheck["after"].Duration(time.Minute, time.Millisecond), For: recheck["for"].Duration(24*time.Hour, 0)},
		classifier: readClassifier(f),
	}
	t.Retry.MaxBackoff = retry["max_backoff"].Duration(max(5*time.Minute, t.Retry.Backoff), time.Millisecond)
	if f["mcp"].Given() {
		t.readMCP(f)
	} else {
		t.readBaseURL(f["base_url"])
	}
	t.Concurrency = f["concurrency"].Count(t.Concurrency, 65536)
	t.CacheBust, _ = f["cache_bust"].Text()
	t.idempotency = t.readIdempotency(f["idempotency"])
	t.settlesIn, t.settles = f["settles_in"].Duration(0, 0), f["settles_in"].Given()
	t.readUserToken(f["user_token"])
	t.headers = t.readHeaders(f["headers"])
	t.readBasicAuth(f["basic_auth"])
	t.readOAuth2(f["oauth2"])
	t.readTLS(f["tls"])
	for _, entry := range f["operations"].Entries() {
		if entry.Given() {
			t.Operations[entry.Key] = t.readOperation(entry)
			t.addRoute(&Route{Operation: t.Operations[entry.Key]})
		}
	}
	for _, entry := range f["queries"].Entries() {
		if entry.Given() {
			t.Queries[entry.Key] = t.readQuery(entry)
			t.addRoute(&Route{Query: t.Queries[entry.Key]})
		}
	}
	t.readProxy(f["proxy"])
	t.checkUserToken(f["user_token"])
	t.base, _ = t.withIdentityFiles(t.base) // an unreadable file has been reported already
	return t
}

// classifier holds the expressions that say what a response means.
type classifier struct{ classify, retryAfter *expr.Expr }

func readClassifier(f map[string]source.Node) classifier {
	return classifier{f["classify"].Expr(expr.Response), f["retry_after"].Expr(expr.Response)}
}

var rateForm = regexp.MustCompile(`^(\d+(?:\.\d+)?) */ *(s|sec|second|m|min|minute|h|hour)$`)

func readRate(n source.Node) Rate {
	text, ok := n.Text()
	if !ok {
		return Rate{}
	}
	if m := rateForm.FindStringSubmatch(strings.ToLower(text)); m != nil {
		if count, err := strconv.ParseFloat(m[1], 64); err == nil && count > 0 {
			return Rate{count, map[byte]time.Duration{'s': time.Second, 'm': time.Minute, 'h': time.Hour}[m[2][0]]}
		}
	}
	n.Fail("rate is %.64q. Write it like 10/s, 100/m or 5000/h, or leave it out for no limit.", text)
	return Rate{}
}

func (t *Target) readIdempotency(n source.Node) Idempotency {
	f := n.Fields("header", "quoted", "honored_for")
	idem := Idempotency{Quoted: f["quoted"].Bool(false), HonoredFor: f["honored_for"].Duration(0, time.Millisecond)}
	if name, ok := f["header"].Text(); ok {
		if idem.Header = f["header"].HeaderName(name); t.IsCommand() {
			f["header"].Fail("a command gets no headers. Use $token in the write's arguments.")
		}
	} else if idem.Quoted {
		f["quoted"].Fail("quoted has no header to apply to. Add \"header\", or remove it.")
	}
	return idem
}

func (t *Target) readBaseURL(n source.Node) {
	if !n.Given() {
		n.Fail("%s has no base_url. Add one, such as https://api.example.com/v1, or describe an MCP server with \"mcp\".", t.Name)
		return
	}
	var ok bool
	if t.baseURL, ok = n.Interpolated(false); !ok {
		return
	}
	var err error
	if t.base, err = t.resolveBase(); err != nil {
		n.Fail("%v.", err)
	}
}

func (t *Target) readBasicAuth(n source.Node) {
	if !n.Given() {
		return
	}
	f := n.Fields("user", "password")
	if !f["user"].Given() {
		n.Fail("basic_auth has no user. Add one.")
	}
	if slices.ContainsFunc(t.headers, isAuthorization) {
		n.Fail("basic_auth and the Authorization header would overwrite each other. Keep one of the two.")
	}
	user, userOK := t.credentialValue(f["user"], false)
	password, passwordOK := t.credentialValue(f["password"], false)
	t.basicAuth, t.user, t.password = true, user, password
	if len(password) > 0 {
		t.noteIdentityFiles(user)
	}
	if userOK && passwordOK {
		if _, err := t.authorization(Base{}, ""); err != nil {
			n.Fail("%v.", err)
		}
	}
}

// decodable matches an Accept-Encoding header that names only encodings which the worker can read.
var decodable = regexp.MustCompile(`(?i)^(\s*(identity|gzip)\s*(;\s*q=[\d.]+\s*)?(,|$))*$`)

func (t *Target) readHeaders(n source.Node) []header {
	var headers []header
	for _, entry := range n.Entries() {
		h := header{name: entry.HeaderName(entry.Key)}
		if !entry.Given() && entry.Raw() == "" {
			entry.Fail("this header has no value. Give it one, or remove it.")
		}
		if slices.ContainsFunc(headers, func(other header) bool { return other.name == h.name }) {
			entry.Fail("the header %s is given twice. Keep one of the two.", source.SafeKey(h.name))
		}
		t.warnOfExpression(entry)
		var ok bool
		if h.value, ok = t.credentialValue(entry, true); !ok || !entry.Given() {
			continue
		}
		if h.secret = secret.Suspected(h.name); !secret.IsCredential(h.name) {
			t.noteIdentityFiles(h.value)
		}
		if text, err := h.resolve(t.Secrets, ""); err != nil {
			entry.Fail("%v.", err)
		} else if h.name == "Accept-Encoding" && !decodable.MatchString(text) {
			entry.Fail("the worker reads only plain and gzip responses. Set Accept-Encoding to identity or gzip.")
		}
		headers = append(headers, h)
	}
	return headers
}
