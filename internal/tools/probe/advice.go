package probe

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/config/duration"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/task"
)

// advice is what experiments learned that can go in a profile.
type advice struct {
	flag                        string
	readLag, lateCommit, keyAge time.Duration
	fixes                       map[string][]string
	// cuts are the fields whose long text was cut.
	cuts []FieldTrial
	// writeLines are for the write block of an operation.
	writeLines map[*form][]string
}

func (a *advice) normalize(field, fix string) {
	if a.fixes == nil {
		a.fixes = map[string][]string{}
	}
	if !slices.Contains(a.fixes[field], fix) {
		a.fixes[field] = append(a.fixes[field], fix)
	}
}

// advise notes a precondition that was seen to be enforced.
func (p *Probe) advise(f *form, result Finding, x *send) {
	if result.Outcome != Refused || p.broke(f, conditional) {
		return
	}
	if f.op.Kind == task.Create && p.report.outcome(ConcurrentKey) != Once {
		return
	}
	refusal := statuses([]*send{x})
	lines := []string{fmt.Sprintf("conditional: true  # a failed precondition was refused with %s, in one trial", refusal)}
	if x.Class != task.Stale {
		lines = append(lines, fmt.Sprintf("# Add a classify that gives \"stale\" for that %s, so that a worker reads what is there.", refusal))
	}
	if f.op.Kind == task.Update && !f.op.Write.Conditional {
		lines = append(lines, "# First try an update of an id that never existed. If that creates it, leave conditional out.")
	}
	if p.advice.writeLines == nil {
		p.advice.writeLines = map[*form][]string{}
	}
	p.advice.writeLines[f] = lines
}

// profileLines never gives honored_for or settles_in a value: each is a limit on every request, which a few trials cannot establish.
func (p *Probe) profileLines() string {
	if p.report.Stopped != "" {
		return ""
	}
	write := p.advice.writeLines[p.create]
	if p.advice.flag != "" {
		write = append(write, "deduplicated: "+quoted(p.advice.flag))
	}
	create := slices.Concat(p.removals(p.create), p.keyLines(), p.settleLines(), block("write", write), p.readLines(), p.compareLines())
	lines := block(key(p.create.op.Name), create)
	for _, f := range []*form{p.update, p.create.deleter} {
		if f != nil {
			lines = append(lines, block(key(f.op.Name), slices.Concat(p.removals(f), block("write", p.advice.writeLines[f])))...)
		}
	}
	if len(lines) == 0 {
		return ""
	}
	return strings.Join(lines, "\n") + "\n"
}

func (p *Probe) removals(f *form) (lines []string) {
	for _, b := range p.report.Broken {
		if b.Operation == f.op.Name {
			lines = append(lines, fmt.Sprintf("# Remove %s: it was seen not to hold.", b.Guarantee))
		}
	}
	return lines
}

func (p *Probe) keyLines() []string {
	r, idempotency := &p.report, p.create.op.Idempotency
	switch {
	case r.outcome(SameKey) == Duplicated:
		return []string{"# No honored_for: the same key made two resources."}
	case r.outcome(SameKey) != Once:
		return []string{"# honored_for: unknown."}
	}
	// If the target deduplicates by content, only the changed-body experiment shows that it reads the key at all.
	changed := r.outcome(ChangedBody)
	if r.outcome(OtherKey) != Duplicated && changed != Dropped && changed != Refused {
		return []string{"# No honored_for: nothing showed that the key is what stops a repeat."}
	}
	var lines []string
	if without := r.outcome(NoKey); without == Duplicated || without == Refused || (r.outcome(OtherKey) == Once && !p.create.op.Write.Uses("$token")) {
		lines = append(lines, "header: "+key(p.create.keyHeader()))
		if idempotency.Quoted {
			lines = append(lines, "quoted: true")
		}
	}
	switch {
	case r.outcome(ConcurrentKey) == Duplicated:
		lines = append(lines, "# No honored_for: concurrent requests with one key were applied more than once.")
	case r.outcome(AfterDelete) == Forgotten:
		lines = append(lines, "# No honored_for: a key is forgotten when its resource is deleted.")
	case r.outcome(ConcurrentKey) != Once:
		lines = append(lines, "# honored_for: unknown, as concurrent requests could not be judged.")
	default:
		lines = append(lines, "# honored_for: only the API's documentation can give it. Nothing here speaks against a short one.")
		if p.advice.keyAge > 0 {
			lines = append(lines, fmt.Sprintf("# The oldest key that was seen to be known was %s old.", formatTime(p.advice.keyAge)))
		}
	}
	if !strings.HasPrefix(lines[0], "header") {
		return lines
	}
	return block("idempotency", lines)
}

func (p *Probe) settleLines() []string {
	if !p.create.findable() {
		return []string{"# No settles_in: without a lookup, a write whose answer is lost cannot be found."}
	}
	if p.report.outcome(LookupLag) == NotSeen {
		return []string{"# No settles_in: the lookup did not find a write that was there."}
	}
	lines := []string{"# settles_in: unknown. It is a limit on every write, which a few cannot show."}
	if l := p.create.op.Lookup; l != nil && l.By == profile.ByContent {
		lines = append(lines, "# This lookup is by content: give settles_in only if the target never rewrites a compared field.")
	}
	if slowest := max(p.lag, p.advice.lateCommit); slowest > 0 {
		lines = append(lines, fmt.Sprintf("# The slowest write here showed after %s. Allow far more.", formatTime(slowest)))
	}
	return lines
}

func (p *Probe) readLines() []string {
	wait := (3 * p.advice.readLag).Truncate(time.Second) + time.Second
	if p.advice.readLag == 0 || wait <= p.create.op.Read.Wait {
		return nil
	}
	return block("read", []string{fmt.Sprintf("wait: %s  # about three times the lag that was seen; not a guarantee", duration.Format(wait))})
}

func (p *Probe) compareLines() []string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(p.advice.fixes)) {
		fields := p.create.op.Compare
		f := fields[slices.IndexFunc(fields, func(f profile.Field) bool { return f.Name == name })]
		steps := p.advice.fixes[name]
		if f.Normalize != nil {
			steps = append([]string{"(" + f.Normalize.String() + ")"}, steps...)
		}
		entry := []string{"remote: " + quoted(f.Remote.String()), "normalize: " + quoted(strings.Join(steps, " | "))}
		if f.Sent.String() != ".["+strconv.Quote(name)+"]" {
			entry = append([]string{"sent: " + quoted(f.Sent.String())}, entry...)
		}
		lines = append(lines, block(key(name), entry)...)
	}
	lines = block("compare", lines)
	for _, t := range p.advice.cuts {
		lines = append(lines, report.Line(fmt.Sprintf("# Limit the length of %s with require: %s.", t.Field, t.Detail)))
	}
	return lines
}

func block(name string, lines []string) []string {
	if len(lines) == 0 {
		return nil
	}
	out := []string{name + ":"}
	for _, line := range lines {
		out = append(out, "  "+line)
	}
	return out
}

var bare = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)

func key(name string) string {
	if bare.MatchString(name) {
		return name
	}
	return quoted(name)
}

// quoted makes text one YAML scalar on one line.
func quoted(text string) string {
	if report.Line(text) != text {
		return strconv.Quote(text)
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}
