package main

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

func TestExportSaysWhoDecidedAndHasOnlyWholeIntents(t *testing.T) {
	t.Parallel()
	s := newSystem(t, sandbox.Behavior{})
	s.await(exitNeedsPerson, post("announce", "declined", "Dropped"), post("announce", "waiting", "Kept"))
	s.run(exitDone, "review", "decline", "declined", "--agent", "writer", "--by", "ann", "--note", "No.")

	type row struct {
		report.Detail
		Decisions []struct {
			Action, By, Note string
			At               time.Time
		}
	}
	var rows []row
	for line := range strings.Lines(s.run(exitDone, "export").stdout) {
		rows = append(rows, decode[row](t, line))
	}
	if len(rows) != 2 || rows[0].Key != "waiting" || !bytes.Contains(rows[0].Intent, []byte("Kept")) || len(rows[0].Decisions) != 0 {
		t.Fatalf("want the waiting task first, with its intent: %+v", rows)
	}
	if r := rows[1]; r.Reason != wire.Declined || r.Intent != nil || len(r.Decisions) != 1 {
		t.Fatalf("want the declined task with one decision and no intent: %+v", r)
	} else if d := r.Decisions[0]; d.Action != "decline" || d.By != "ann" || d.Note != "No." || d.At.IsZero() {
		t.Errorf("the decision is %+v", d)
	}

	day := rows[1].At.Local()
	for until, want := range map[string]int{day.Format(time.DateOnly): 2, day.AddDate(0, 0, -2).Format(time.DateOnly): 0, "9999-01-01": 2} {
		if got := strings.Count(s.run(exitDone, "export", "--until", until).stdout, "\n"); got != want {
			t.Errorf("--until %s gives %d rows, want %d", until, got, want)
		}
	}
}

func TestCSVCellNeverStartsAFormula(t *testing.T) {
	t.Parallel()
	s := newSystem(t, sandbox.Behavior{})
	cells := map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", "  =1": "'  =1", "\tx": "'\tx", "＝1": "'＝1", "'x": "''x",
		"a;=1": "a;=1", "a,\"b\"\n=c": "a,\"b\"\n=c",
	}
	var intents []string
	for key := range cells {
		intents = append(intents, post("announce", key, ""))
	}
	s.await(exitNeedsPerson, intents...)
	out := s.run(exitDone, "export", "--format", "CSV").stdout
	s.wantText(out, `,"a;=1",`)
	records, err := csv.NewReader(strings.NewReader(out)).ReadAll()
	s.must(err)
	var keys []string
	for _, record := range records[1:] {
		keys = append(keys, record[slices.Index(records[0], "key")])
	}
	if slices.Sort(keys); !slices.Equal(keys, slices.Sorted(maps.Values(cells))) {
		t.Errorf("the keys are %q", keys)
	}
}

var exported = flag.Int("exported", 1_000_000, "how many tasks BenchmarkExport stores")

// BenchmarkExport reports the peak memory of the export command, which it reads from /proc.
func BenchmarkExport(b *testing.B) {
	f := rig.NewFixture(b, rig.Case{})
	f.StartWorker(f.Setup(rig.Settings))
	const key = "the-model"
	f.ExpectSubmit(post("create_post", key, "A title"), "confirmed/written")
	f.Worker.Stop()
	model := f.Stored("KV_writeproof_tasks", "$KV.writeproof_tasks.t.*")[0]
	for i := 1; i < *exported; i++ {
		other := strconv.Itoa(i)
		rename := strings.NewReplacer(key, other, task.Owner{Agent: f.Name}.RecordKey(key), task.Owner{Agent: f.Name}.RecordKey(other)).Replace
		_, err := f.JS.PublishAsync(rename(model.Subject), []byte(rename(string(model.Data))), jetstream.WithStallWait(rig.Patience))
		rig.Check(b, err)
	}
	<-f.JS.PublishAsyncComplete()

	for format, header := range map[string]int{"jsonl": 0, "csv": 1} {
		b.Run(format, func(b *testing.B) {
			for b.Loop() {
				cmd := f.Command(b.Context(), "export", "--format", format, "--status", "confirmed")
				out := rig.Must(cmd.StdoutPipe())
				rig.Check(b, cmd.Start())
				rows, peak := -header, 0.0
				for lines := bufio.NewScanner(out); lines.Scan(); rows++ {
					if rows%1000 == 0 {
						peak = max(peak, peakMegabytes(cmd.Process.Pid))
					}
				}
				rig.Check(b, cmd.Wait())
				rig.Equal(b, "the number of rows", rows, *exported)
				if b.ReportMetric(peak, "peak-MB"); peak == 0 || peak >= 100 {
					b.Errorf("the export took %.0f MB, want a figure under 100", peak)
				}
			}
		})
	}
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMegabytes is zero once the process has ended.
func peakMegabytes(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if m := highWaterMark.FindSubmatch(status); m != nil {
		return rig.Must(strconv.ParseFloat(string(m[1]), 64)) / 1000
	}
	return 0
}
