package httpapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
)

const (
	// maxStreamAge is when a stream ends, for its caller to resume.
	maxStreamAge = time.Hour
	// keepAlive is the longest silence on a stream, so that proxies keep it open.
	keepAlive = 15 * time.Second
)

// streamVerdicts sends stored verdicts as server-sent events. An event's id is its stream sequence.
func (a *API) streamVerdicts(w http.ResponseWriter, c call) *problem {
	filter, p := c.feedFilter()
	if p != nil {
		return p
	}
	release, ok := a.openStreams.TryAcquire(c.member.Name, 1)
	if !ok {
		return fail(tooMany, "%s has %d streams open on this worker: close one first", c.member.Name, maxOpenStreams)
	}
	defer release()
	feed, err := a.Service.Follow(c.Context(), filter)
	if errors.Is(err, kv.ErrPastEnd) {
		return fail(badRequest, "the event %d is past the newest verdict, so the store was replaced: start again from 0", *filter.After)
	} else if err != nil {
		return fail(unavailable, "the verdicts cannot be read now: %v", err)
	}
	defer feed.Stop()

	ctx, cancel := context.WithTimeout(c.Context(), maxStreamAge)
	defer cancel()
	events := make(chan string)
	go func() {
		defer cancel()
		relay(ctx, feed, events)
	}()
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	// The first id lets a caller that is cut off before any verdict resume without a gap.
	for event := fmt.Sprintf("retry: 1000\nid: %d\n\n", feed.After); a.stillAuthorized(c) && send(w, event) == nil; {
		select {
		case event = <-events:
		case <-time.After(keepAlive):
			event = ": quiet\n\n"
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

// stillAuthorized reports whether a token stands for the same member as when its stream began.
func (a *API) stillAuthorized(c call) bool {
	now, ok := a.identify(c.Request)
	return ok && now.Name == c.member.Name && now.Role == c.member.Role
}

func send(w http.ResponseWriter, event string) error {
	control := http.NewResponseController(w)
	if err := control.SetWriteDeadline(time.Now().Add(transferTimeout)); err != nil {
		return err
	}
	if _, err := fmt.Fprint(w, event); err != nil {
		return err
	}
	return control.Flush()
}

// feedFilter reads which verdicts are wanted, and after which id.
func (c call) feedFilter() (f kv.FeedFilter, p *problem) {
	query, p := c.query("after", "agent", "user", "target", "status")
	if p != nil {
		return f, p
	}
	if f.Agent, p = c.agent(query); p != nil {
		return f, p
	}
	if f.User, p = c.askedUser(query); p != nil {
		return f, p
	}
	f.Target = query.Get("target")
	if f.Target != "" && !wire.ValidName(f.Target) {
		return f, badName("a target", f.Target)
	}
	stored := slices.DeleteFunc(wire.Statuses(), wire.Status.Active)
	wanted := strings.FieldsFunc(query.Get("status"), func(r rune) bool { return r == ',' })
	for _, status := range wanted {
		if !slices.Contains(stored, wire.Status(status)) {
			return f, fail(badRequest, "no verdict is stored with the status %.64q: use some of %q", status, stored)
		}
	}
	for _, status := range stored {
		if len(wanted) == 0 || slices.Contains(wanted, string(status)) {
			f.Statuses = append(f.Statuses, status)
		}
	}
	if text := cmp.Or(c.Header.Get("Last-Event-ID"), query.Get("after")); text != "" {
		id, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			return f, fail(badRequest, "%.64q is no event's id: give the last one that you got, or 0 for the oldest verdict", text)
		}
		f.After = &id
	}
	return f, nil
}

// relay turns verdicts into events until either side ends.
func relay(ctx context.Context, feed *kv.Feed, events chan<- string) {
	for {
		seq, verdict, err := feed.Next()
		if err != nil {
			return
		}
		var line bytes.Buffer
		if json.Compact(&line, verdict) != nil {
			continue // it is not JSON, so it is not a verdict
		}
		select {
		case events <- fmt.Sprintf("id: %d\nevent: verdict\ndata: %s\n\n", seq, &line):
		case <-ctx.Done():
			return
		}
	}
}
