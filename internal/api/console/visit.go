package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/service/operators"
	"github.com/writeproof/writeproof/internal/task"
)

const (
	maxFormBytes   = 16 << 10
	requestTimeout = 20 * time.Second
)

// visit is one request, and who made it once that is known.
type visit struct {
	*http.Request
	w      http.ResponseWriter
	root   string
	person person
}

func (c *Console) serve(page func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		v := &visit{Request: r.WithContext(ctx), w: w, root: c.root()}
		err := v.readForm()
		if err == nil {
			err = page(v)
		}
		if err != nil {
			c.fail(v, err)
		}
	})
}

func (v *visit) readForm() error {
	if v.Method != http.MethodPost {
		return nil
	}
	_ = http.NewResponseController(v.w).SetReadDeadline(time.Now().Add(requestTimeout)) // fails only for a test's recorder
	v.Body = http.MaxBytesReader(v.w, v.Body, maxFormBytes)
	if err := v.ParseForm(); err != nil {
		return badRequest("The form cannot be read, or is over %d KiB. Nothing was applied.", maxFormBytes>>10)
	}
	return nil
}

// redirect takes a path within the console.
func (v *visit) redirect(path string) error {
	http.Redirect(v.w, v.Request, v.root+path, http.StatusSeeOther)
	return nil
}

// isUpdate reports whether the request comes from the script that updates an open page.
func (v *visit) isUpdate() bool { return v.Header.Get("Writeproof-Update") != "" }

// formPage is the page with the form that posts to this request's address.
func (v *visit) formPage() string {
	switch {
	case v.PathValue("task") != "":
		return placeOf(v.URL.Query()).taskPath(v.PathValue("task"), nil)
	case v.PathValue("target") != "":
		return withQuery("/overview", v.URL.Query())
	case v.PathValue("job") != "":
		return batchPath(v.PathValue("job"))
	case v.URL.Query().Has("key"):
		return withQuery("/queued", v.URL.Query())
	case v.URL.RawQuery != "":
		return withQuery("/dead-letters/confirm", v.URL.Query())
	}
	return "/dead-letters"
}

// backToForm answers a GET of an address that forms post to, as after a reload or from a bookmark.
func backToForm(v *visit) error { return v.redirect(v.formPage()) }

func withQuery(path string, query url.Values) string {
	if len(query) == 0 {
		return path
	}
	return path + "?" + query.Encode()
}

// note is the text that goes on record with a change.
func (v *visit) note() string {
	return strings.TrimSpace(strings.ReplaceAll(v.PostFormValue("note"), "\r\n", "\n"))
}

func (v *visit) checkNote() error {
	if n := len(v.note()); n > task.MaxNoteBytes {
		return badRequest("The note has %s bytes, and the limit is %s. Nothing was applied.", number(n), number(task.MaxNoteBytes))
	}
	return nil
}

// refusal is an error that the visitor can do something about.
type refusal struct {
	status int
	text   string
}

func (r refusal) Error() string { return r.text }

func badRequest(format string, args ...any) error {
	return refusal{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

type errorPage struct {
	frame
	// Back is the page with the form that was sent, and Note is what the person had typed there.
	Text, Back, Note string
}

func (c *Console) fail(v *visit, err error) {
	page := &errorPage{Note: v.note()}
	r, known := errors.AsType[refusal](err)
	switch {
	case known:
	case errors.Is(err, service.ErrNoTask):
		r = refusal{http.StatusNotFound, "There is no task with this id. A finished task is removed after its retention."}
	case errors.Is(err, operators.ErrNoBatch):
		r = refusal{http.StatusNotFound, "There is no such replay or discard. One is kept for seven days. The dead letters page shows what is left."}
	default:
		r = refusal{http.StatusServiceUnavailable, "The worker is shutting down."}
		if !errors.Is(v.Context().Err(), context.Canceled) {
			r.text = "The console could not finish this: " + err.Error() + "."
			c.Log.Warn().Err(err).Str("route", v.Pattern).Msg("a console request failed")
		}
		if v.Method == http.MethodPost {
			r.text += " Your request may or may not have been stored. Go back to see; it is safe to send it again."
		}
	}
	page.Title, page.Text = http.StatusText(r.status), r.text
	if v.Method == http.MethodPost && v.person.Name != "" {
		page.Back = v.formPage()
	} else if r.status == http.StatusServiceUnavailable {
		page.Back = v.URL.RequestURI()
	}
	if c.render(v, r.status, "error", page) != nil {
		http.Error(v.w, r.text, r.status)
	}
}
