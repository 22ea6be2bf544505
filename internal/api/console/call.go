package console

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/target/proxied"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// This file words the tasks that the proxy and wrap make. Nobody chose their keys or wrote their intents.

// nameOf is what a task is called: its key, or else what the call asked for. It is empty if there is neither.
func nameOf(v wire.Verdict) string {
	switch v.Origin.Via {
	case wire.ViaProxy:
		return cmp.Or(strings.TrimSpace(v.Origin.Method+" "+v.Origin.Path), v.Key)
	case wire.ViaWrap:
		return strings.TrimSpace(v.Operation + " " + shorten(120, v.Resource.ID))
	}
	return v.Key
}

// callView is a call as its caller made it.
type callView struct{ Line, Body string }

// callOf is shown where the request cannot be: the task has ended, or this worker lacks its profile.
func (c *Console) callOf(targetName string, in *intent.Intent) *callView {
	view := &callView{Line: in.Operation, Body: pretty(in.RawBody)}
	if request, err := proxied.Restore(in.Call.Request, in.Call.Payload); err == nil {
		view.Line = strings.TrimSuffix(request.Method+" "+request.Path+"?"+request.Query, "?")
		view.Body = pretty(request.Body)
		if !utf8.Valid(request.Body) {
			view.Body = fmt.Sprintf("(%s that are not text)", count(len(request.Body), "byte"))
		}
	}
	if profile := c.Config().Targets[targetName]; profile != nil {
		view.Line, view.Body = profile.Secrets.Redact(view.Line), profile.Secrets.Redact(view.Body)
	}
	return view
}
