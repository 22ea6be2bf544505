package probe

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/task"
)

// A sample is one marked write, which may be sent several times.
type sample struct {
	form *form
	// key decides the token. Mark is in the sample's text, and in no other sample's.
	key, mark string
	filled    map[string]any
	// write is nil if err says why the profile does not take the sample.
	write *target.Write
	err   error
	made  time.Time
}

func (p *Probe) nextMark() string {
	p.marks++
	return fmt.Sprintf("%s-%02d", p.mark, p.marks)
}

// sample makes new content under a new key.
func (p *Probe) sample(f *form) *sample {
	mark := p.nextMark()
	return f.sample(mark, mark, f.fill(mark, mark))
}

// sampleUnder makes new content under another sample's key.
func (p *Probe) sampleUnder(f *form, other *sample) *sample {
	mark := p.nextMark()
	return f.sample(other.key, mark, f.fill(mark, mark))
}

func (f *form) sample(key, mark string, filled map[string]any) *sample {
	s := &sample{form: f, key: key, mark: mark, filled: filled, made: time.Now()}
	s.write, s.err = f.bind(key, filled, "")
	return s
}

// change makes an update or a delete of what a sample created.
func (f *form) change(made *sample, id, mark, ifMatch string) (*sample, error) {
	filled := f.fill(made.mark, mark)
	params := filled["params"].(map[string]any)
	maps.Copy(params, made.filled["params"].(map[string]any))
	params["id"] = id
	if f.op.Read == nil && !f.op.Write.Conditional {
		ifMatch = ""
	}
	w, err := f.bind(mark, filled, ifMatch)
	if err != nil {
		return nil, err
	} else if got := w.Plan().ID; got != id {
		return nil, fmt.Errorf("it would address %q, and not %q", got, id)
	}
	return &sample{form: f, key: mark, mark: mark, filled: filled, write: w, made: time.Now()}, nil
}

func (s *sample) known(id string) strategies.Known {
	return strategies.Known{ID: id, SentAt: s.made, ForAbsence: true}
}

// A send is one write request and its response.
type send struct {
	*sample
	task.Response
	raw          target.Trial
	began, ended time.Time
}

// describe says in a few words how the target responded.
func (s *send) describe() string {
	if s.Class == task.OK && s.write.CallsTool() {
		return "the tool gave a result"
	}
	if s.Class == task.OK {
		return fmt.Sprintf("the target answered %d", s.HTTPStatus)
	}
	if s.Problem != nil && s.Problem.Detail != "" {
		return fmt.Sprintf("%s (%.200s)", s.Detail, s.Problem.Detail)
	}
	return s.Detail
}

func (s *send) refused() bool { return s.Class == task.Refused || s.Class == task.Stale }

// unclear reports whether the send may have made something that its response does not name.
func (s *send) unclear() bool { return s.Class == task.Unknown || (s.Class == task.OK && s.ID == "") }

// send makes one request, with the key, once the target's rate allows it.
func (p *Probe) send(ctx context.Context, s *sample) *send {
	return p.sendAs(ctx, s, target.Trial{KeyHeader: s.form.keyHeader()})
}

func (p *Probe) sendAs(ctx context.Context, s *sample, trial target.Trial) *send {
	_ = clock.Sleep(ctx, time.Until(p.notBefore)) // an interruption is reported by the send
	if s.err == nil {
		_ = s.write.Prepare(ctx) // so that connecting is not timed as part of the send, which meets any failure again
	}
	x := p.sendNow(ctx, s, trial)
	p.pace(x)
	return x
}

func (p *Probe) pace(sends ...*send) {
	p.notBefore = time.Now()
	for _, x := range sends {
		if rate := x.form.target.Rate; rate.Count > 0 {
			p.notBefore = p.notBefore.Add(time.Duration(float64(rate.Per) / rate.Count))
		}
		if named := x.ended.Add(min(x.RetryAfter, p.options.Wait)); named.After(p.notBefore) {
			p.notBefore = named
		}
	}
}

// sendNow is the probe's only way to write. It sends no more creates than the plan announced.
func (p *Probe) sendNow(ctx context.Context, s *sample, trial target.Trial) *send {
	x := &send{sample: s, raw: trial, began: time.Now()}
	x.ended = x.began
	creates := s.form.op.Kind == task.Create
	if err := cmp.Or(s.err, ctx.Err()); err != nil {
		x.Response = task.Response{Class: task.Unsent, Detail: "nothing was sent: " + err.Error()}
		return x
	} else if creates && !p.spend() {
		x.Response = task.Response{Class: task.Unsent, Detail: "nothing was sent: the plan allows no more"}
		return x
	}
	deadline := x.began.Add(s.form.target.Timeout)
	x.Response = s.write.Try(&x.raw).Send(ctx, s.known(""), strategies.Window{StartBy: deadline, Deadline: deadline})
	x.ended = time.Now()
	if creates {
		if x.Class == task.OK && x.ID != "" {
			p.note(s, x.ID)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.sends = append(p.sends, x)
	}
	return x
}

func (p *Probe) spend() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.createsLeft--
	return p.createsLeft >= 0
}

// statuses lists the statuses of the responses to several sends: "201, 200".
func statuses(sends []*send) string {
	words := make([]string, len(sends))
	for i, x := range sends {
		switch {
		case x.ToolError:
			words[i] = "error"
		case x.Class == task.OK && x.write.CallsTool():
			words[i] = "result"
		case x.HTTPStatus == 0:
			words[i] = "none"
		default:
			words[i] = fmt.Sprint(x.HTTPStatus)
		}
	}
	return strings.Join(words, ", ")
}

// breaks records that a guarantee did not hold.
func (p *Probe) breaks(f *form, guarantee, format string, args ...any) {
	if !p.broke(f, guarantee) {
		p.report.Broken = append(p.report.Broken, Broken{f.op.Name, guarantee, fmt.Sprintf(format, args...)})
	}
}

func (p *Probe) broke(f *form, guarantee string) bool {
	return slices.ContainsFunc(p.report.Broken, func(b Broken) bool { return b.Operation == f.op.Name && b.Guarantee == guarantee })
}

// The guarantees, by their keys in a profile.
const (
	honoredFor  = "honored_for"
	settlesIn   = "settles_in"
	conditional = "conditional"
)
