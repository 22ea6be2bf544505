package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/config"
)

const postTime = 5 * time.Second

type event string

const (
	waiting  event = "waiting"
	reminder event = "reminder"
)

// message is the body in the JSON format. A reminder is about the task that has waited longest.
// It holds nothing of the intent's body or of the target's answer.
type message struct {
	Event     event       `json:"event"`
	Task      string      `json:"task"`
	Revision  int         `json:"revision"`
	Agent     string      `json:"agent"`
	User      string      `json:"user,omitempty"`
	Key       string      `json:"key"`
	Target    string      `json:"target"`
	Operation string      `json:"operation"`
	Status    wire.Status `json:"status"`
	Reason    wire.Reason `json:"reason"`
	Since     time.Time   `json:"since"`
	URL       string      `json:"url"`
	// Waiting counts all the tasks that wait, in a reminder.
	Waiting uint64 `json:"waiting,omitempty"`
}

func newMessage(e event, v wire.Verdict, address string) *message {
	return &message{
		Event: e, Task: v.Task, Revision: v.Revision, Agent: v.Agent, User: v.User, Key: v.Key, Target: v.Target, Operation: v.Operation,
		Status: v.Status, Reason: v.Reason, Since: v.At, URL: address + "/tasks/" + v.Task,
	}
}

type slackText struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Verbatim bool   `json:"verbatim,omitempty"`
}

type slackBlock struct {
	Type string    `json:"type"`
	Text slackText `json:"text"`
}

type slackMessage struct {
	Text   string       `json:"text"`
	Blocks []slackBlock `json:"blocks"`
}

var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// slack keeps an agent's text in a plain block, where it can neither link nor mention anyone.
func (m *message) slack() slackMessage {
	headline := "A write to " + m.Target + " waits for approval."
	switch {
	case m.Event == reminder:
		headline = "Still waiting for a person: " + report.Count(int(m.Waiting), "task") + ". The oldest is a write to " + m.Target + "."
	case m.Status == wire.DeadLetter:
		headline = "A write to " + m.Target + " is a dead letter, and other writes wait for it."
	case m.Status == wire.NeedsReview:
		headline = "A write to " + m.Target + " needs review: " + strings.ReplaceAll(string(m.Reason), "_", " ") + "."
	}
	link := " <" + slackEscaper.Replace(m.URL) + "|Open the task>"
	about := fmt.Sprintf("%s · %.200s · %.400s", m.Agent, report.Line(m.Operation), report.Line(m.Key))
	return slackMessage{Text: headline + link, Blocks: []slackBlock{
		{"section", slackText{"mrkdwn", headline + link, true}},
		{"section", slackText{Type: "plain_text", Text: slackEscaper.Replace(about)}},
	}}
}

// failure is a post that is worth trying again.
type failure struct {
	error
	// wait is what the webhook asked for.
	wait time.Duration
}

var client = &http.Client{Timeout: postTime, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

func post(ctx context.Context, cfg config.Notify, m *message) error {
	body, err := json.Marshal(m)
	if cfg.Format == config.NotifySlack {
		body, err = json.Marshal(m.slack())
	}
	if err != nil {
		return err
	}
	address, header, err := cfg.Webhook()
	if err != nil {
		return &failure{error: err}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return &failure{error: withoutAddress(err)}
	}
	request.Header = header
	header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return &failure{error: withoutAddress(err)}
	}
	defer response.Body.Close()

	refusal := fmt.Errorf("it answered HTTP %d", response.StatusCode)
	switch code := response.StatusCode; {
	case code/100 == 2:
		return nil
	case code == http.StatusBadRequest || code == http.StatusRequestEntityTooLarge || code == http.StatusUnprocessableEntity:
		return refusal // only this message is refused, so it is dropped and the rest go on
	}
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
	return &failure{refusal, time.Duration(seconds) * time.Second}
}

// withoutAddress keeps the webhook's path, which is its password, out of the log.
func withoutAddress(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
