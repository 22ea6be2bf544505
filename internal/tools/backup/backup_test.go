package backup

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/task"
)

func fileOf(t *testing.T, format int, lines ...line) *bytes.Reader {
	var file bytes.Buffer
	zipped := gzip.NewWriter(&file)
	encoder := json.NewEncoder(zipped)
	err := encoder.Encode(head{Is: magic, Format: format})
	for i := 0; err == nil && i < len(lines); i++ {
		err = encoder.Encode(lines[i])
	}
	if err != nil || zipped.Close() != nil {
		t.Fatal(err)
	}
	return bytes.NewReader(file.Bytes())
}

func intentLine(agent, data string) line {
	return line{Part: kv.IntentPart, Subject: "writeproof.intents." + agent + ".blog", Seq: 1, Data: []byte(data)}
}

func TestOnlyAWholeBackupOpens(t *testing.T) {
	for want, file := range map[string]*bytes.Reader{
		"cut short":     fileOf(t, task.Format, intentLine("writer", "{}")),
		"newer release": fileOf(t, task.Format+1, line{Part: end}),
		"a part named":  fileOf(t, task.Format, line{Part: "other"}, line{Part: end}),
		"not a file":    bytes.NewReader([]byte("targets: {}")),
	} {
		if _, err := Open(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestKeyIsContestedOnlyByOtherContent(t *testing.T) {
	const same, first, second = `{"key": "same", "operation": "op"}`, `{"key": "reused", "operation": "op"}`, `{"key": "reused", "operation": "other"}`
	b, err := Open(fileOf(t, task.Format,
		intentLine("writer", same), intentLine("writer", same), intentLine("writer", first), intentLine("writer", second), intentLine("writer", first), line{Part: end}))
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]bool{"same": false, "reused": true} {
		if got := b.queued[task.Owner{Agent: "writer"}.RecordKey(key)] == contested; got != want {
			t.Errorf("%s is contested: %t", key, got)
		}
	}
}

const testProfile = `
agents: {writer: {}, barred: {allow: []}}
targets:
  blog:
    base_url: http://127.0.0.1:1
    operations:
      by_params: {risk: low, write: {path: /posts}, resource_key: $params.slug, require: '$params.slug != null'}
      by_body: {risk: low, write: {path: /posts}, resource_key: $body.slug}
      in_order: {risk: low, write: {path: /posts}, resource_key: $params.slug, ordered: true}
`

func testProfiles(t *testing.T, noResend bool) *profiles {
	loaded, err := config.Parse("writeproof.yaml", []byte(testProfile))
	if err != nil {
		t.Fatal(err)
	}
	p := openProfiles(Options{Config: loaded, NoResend: noResend})
	t.Cleanup(p.close)
	return p
}

func TestWhichQueuedIntentsMayHaveBeenSent(t *testing.T) {
	const valid, invalid = `{"key": "k", "operation": "by_params", "params": {"slug": "a"}}`, `{"key": "k", "operation": "by_params"}`
	for name, c := range map[string]struct {
		agent, intent         string
		contested, noResend   bool
		sendable, keepsGround bool
	}{
		"a plain one":                     {agent: "writer", intent: valid, sendable: true, keepsGround: true},
		"a contested key":                 {agent: "writer", intent: valid, contested: true, sendable: true},
		"an invalid one":                  {agent: "writer", intent: invalid},
		"a barred agent":                  {agent: "barred", intent: valid},
		"invalid under a changed profile": {agent: "writer", intent: invalid, noResend: true, sendable: true},
		"an unknown operation":            {agent: "writer", intent: `{"key": "k", "operation": "gone"}`, sendable: true},
	} {
		q, _ := queuedIntent(intentLine(c.agent, c.intent).Work())
		from, sendable := testProfiles(t, c.noResend).remainsOfQueued(q, time.Now(), time.Now(), c.contested)
		if keepsGround := from.Operation.Guarantees.Profile != ""; sendable != c.sendable || keepsGround != c.keepsGround {
			t.Errorf("%s: sendable %t, keeps its grounds %t", name, sendable, keepsGround)
		}
	}
}

func TestTaskWithoutItsBodyGetsItsLockOnlyFromItsParams(t *testing.T) {
	for operation, want := range map[string]string{"by_params": task.LockName("blog", "a"), "by_body": ""} {
		v := wire.Verdict{
			Task: task.NewID(task.Owner{Agent: "writer"}.RecordKey("k"), 1), Agent: "writer", Key: "k", Target: "blog", Operation: operation,
			Status: wire.NeedsReview, Revision: 3, Params: []byte(`{"slug": "a"}`), At: time.Now(),
		}
		from, lockKnown := testProfiles(t, false).remainsOfVerdict(v, nil)
		rebuilt := task.Recover(from, time.Now())
		if rebuilt.Lock != want || lockKnown != (want != "") || !rebuilt.BodyLost || !rebuilt.MayHaveWritten() || rebuilt.Status != wire.NeedsReview {
			t.Errorf("%s: %+v, and the lock is known: %t", operation, rebuilt, lockKnown)
		}
	}
}
