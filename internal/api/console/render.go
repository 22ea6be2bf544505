package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"net/http"
	"strings"
	"time"

	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
)

// The style and the script go into each page, so that no route has to be open without a sign-in.
var (
	//go:embed console.css
	style string
	//go:embed console.js
	script string
	//go:embed templates
	templateFiles embed.FS

	policy = "default-src 'none'; style-src " + hashSource(style) + "; script-src " + hashSource(script) +
		"; img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func (c *Console) parseTemplates() (*template.Template, error) {
	return template.New("").Funcs(template.FuncMap{
		"style":  func() template.CSS { return template.CSS(style) },
		"script": func() template.JS { return template.JS(script) },
		"root":   c.root, "noteLimit": func() int { return task.MaxNoteBytes },
		"line": line, "lines": lines, "plain": report.Line, "shorten": shorten, "pretty": pretty, "join": strings.Join,
		"age": age, "stamp": stamp, "number": number, "count": count, "length": length, "minute": minute,
		"ahead":  func(at time.Time) bool { return time.Now().Before(at) },
		"status": statusWords, "reason": reasonWords, "summary": summary, "cause": plainCause, "link": webLink,
		"unchecked": report.Unchecked, "created": report.Created, "failure": failureWords, "nameOf": nameOf, "queuedPath": queuedPath,
	}).ParseFS(templateFiles, "templates/*.html")
}

// frame is what every page has around its content. Its paths are within the console, without the root.
type frame struct {
	Title string
	// Section is the tab that is marked.
	Section string
	// Address is where the page can be loaded again, if it is shown in answer to another request.
	Address string
	// Refresh is how many seconds pass between updates of the page's live parts. With zero it gets only the pulse.
	Refresh int
	// Source is where the updates come from, if not from the page's own address.
	Source string
	// NextTask is where the key "n" leads, if not to the task that has waited longest.
	NextTask string

	Person person
	Counts kv.QueueLengths
}

func (f *frame) framed() *frame { return f }

// notice is a banner. Its tone is "good", "unsure", "bad", or "person" for one that only informs.
type notice struct{ Tone, Title, Text string }

func (c *Console) render(v *visit, status int, name string, page interface{ framed() *frame }) error {
	f := page.framed()
	f.Person = v.person
	if f.Person.Name != "" && status < http.StatusInternalServerError {
		var err error
		if f.Counts, err = c.Service.Counts(v.Context()); err != nil {
			return err
		}
		if f.Refresh == 0 {
			f.Source, f.Refresh = "/pulse?section="+f.Section, 2
		}
	}
	var out bytes.Buffer
	if err := c.templates.ExecuteTemplate(&out, name+".html", page); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = out.WriteTo(v.w) // it fails only if the visitor has gone
	return nil
}

// pulse updates a page that has no live part but its tabs. That is how it learns that the worker is away.
func (c *Console) pulse(v *visit) error {
	return c.render(v, http.StatusOK, "pulse", &frame{Section: v.URL.Query().Get("section")})
}
