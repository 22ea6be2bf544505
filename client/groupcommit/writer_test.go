package groupcommit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/test/rig"
)

func startWriter(t *testing.T) (*Writer, jetstream.Stream) {
	t.Parallel()
	r := rig.New(t)
	stream, err := r.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "keys", Subjects: []string{"keys.*"}, AllowAtomicPublish: true})
	r.Check(err)
	return &Writer{Conn: r.Conn, Stream: stream, Single: func(ctx context.Context, m *nats.Msg) (uint64, error) {
		ack, err := r.JS.PublishMsg(ctx, m)
		return cmp.Or(ack, &jetstream.PubAck{}).Sequence, err
	}}, stream
}

func creation(key, value string) *nats.Msg {
	return &nats.Msg{Subject: "keys." + key, Data: []byte(value), Header: nats.Header{jetstream.ExpectedLastSubjSeqHeader: {"0"}}}
}

func lostRace(err error) bool { return errors.Is(err, jetstream.ErrKeyExists) }

type result struct {
	msg *nats.Msg
	seq uint64
	err error
}

// writeAsBatch has the writer take the messages as one group, in order, and try it as a batch.
func writeAsBatch(w *Writer, messages []*nats.Msg) []result {
	results := make([]result, len(messages))
	w.busy, w.mode = true, batchMode{batch: true}
	var writing sync.WaitGroup
	for i, m := range messages {
		results[i].msg = m
		writing.Go(func() { results[i].seq, results[i].err = w.Write(context.Background(), m) })
		for queued := 0; queued <= i; runtime.Gosched() {
			w.mu.Lock()
			queued = len(w.waiting)
			w.mu.Unlock()
		}
	}
	w.drain(w.next())
	writing.Wait()
	return results
}

func newKeys(n int) (messages []*nats.Msg) {
	for i := range n {
		messages = append(messages, creation(fmt.Sprint("k", i), fmt.Sprint("v", i)))
	}
	return messages
}

func TestBatchGivesEachWriteItsOwnSequence(t *testing.T) {
	w, stream := startWriter(t)
	for _, wr := range writeAsBatch(w, newKeys(20)) {
		m, err := stream.GetMsg(t.Context(), wr.seq)
		if wr.err != nil || err != nil || m == nil || m.Subject != wr.msg.Subject || m.Header.Get("Nats-Batch-Id") == "" {
			t.Errorf("%s: %v, and at %d there is %+v, %v", wr.msg.Subject, wr.err, wr.seq, m, err)
		}
	}
}

func TestBatchGoesWithoutItsOffenders(t *testing.T) {
	// A write that loses has been in a batch only if the writer could not know that it would.
	for name, test := range map[string]struct {
		byItself, byAnother []int
		rival               bool
	}{
		"a key that it has created":      {byItself: []int{3, 7}},
		"a key twice in one group":       {rival: true},
		"a key that another has created": {byAnother: []int{3}},
		"several such keys":              {byAnother: []int{0, 3, 4, 11, 19}, byItself: []int{5}, rival: true},
	} {
		t.Run(name, func(t *testing.T) {
			w, stream := startWriter(t)
			for _, i := range test.byItself {
				rig.Must(w.Write(t.Context(), creation(fmt.Sprint("k", i), "first")))
			}
			for _, i := range test.byAnother {
				rig.Must(w.Single(t.Context(), creation(fmt.Sprint("k", i), "first")))
			}
			messages := newKeys(20)
			if test.rival {
				messages = append(messages, creation("k9", "rival"))
			}
			for i, wr := range writeAsBatch(w, messages) {
				last := rig.Must(stream.GetLastMsgForSubject(t.Context(), wr.msg.Subject))
				surprises := slices.Contains(test.byAnother, i)
				loses := surprises || slices.Contains(test.byItself, i) || i == 20
				inBatch := wr.seq == last.Sequence && string(last.Data) == string(wr.msg.Data) && last.Header.Get("Nats-Batch-Id") != ""
				if lostRace(wr.err) != loses || errors.Is(wr.err, ErrBatchFailed) != surprises || inBatch == loses {
					t.Errorf("write %d: sequence %d, %v; the stream has %q at %d, with %v", i, wr.seq, wr.err, last.Data, last.Sequence, last.Header)
				}
			}
		})
	}
}

func TestTwoUpdatesOfOneKeyFailOnlyTheSecond(t *testing.T) {
	w, stream := startWriter(t)
	seq := rig.Must(w.Write(t.Context(), creation("shared", "first")))
	updates := []*nats.Msg{creation("shared", "second"), creation("shared", "rival")}
	for _, m := range updates {
		m.Header.Set(jetstream.ExpectedLastSubjSeqHeader, fmt.Sprint(seq))
	}
	results := writeAsBatch(w, append(newKeys(20), updates...))
	last := rig.Must(stream.GetLastMsgForSubject(t.Context(), "keys.shared"))
	if string(last.Data) != "second" || last.Header.Get("Nats-Batch-Id") == "" || !lostRace(results[21].err) {
		t.Errorf("the stream has %q with %v, and the rival got %v", last.Data, last.Header, results[21].err)
	}
}

func TestKeyThatWasDeletedCanBeCreatedAgain(t *testing.T) {
	w, stream := startWriter(t)
	rig.Must(w.Write(t.Context(), creation("k3", "first")))
	rig.Check(t, stream.Purge(t.Context()))
	for _, wr := range writeAsBatch(w, newKeys(20)) {
		rig.Check(t, wr.err)
	}
}

func TestOneOfManyConcurrentWritesWinsEachKey(t *testing.T) {
	w, _ := startWriter(t)
	const keys, rivals = 200, 2
	results := make(chan error)
	for i := range keys * rivals {
		go func() {
			_, err := w.Write(t.Context(), creation(fmt.Sprint("k", i%keys), "v"))
			results <- err
		}()
	}
	won := 0
	for range keys * rivals {
		if err := <-results; err == nil {
			won++
		} else if !lostRace(err) {
			t.Error(err)
		}
	}
	if won != keys {
		t.Errorf("%d writes won %d keys", won, keys)
	}
}

// slowLink relays to a server, and holds back what the client sends while it is locked.
type slowLink struct {
	net.Conn
	sync.Mutex
}

func (l *slowLink) Dial(network, address string) (net.Conn, error) {
	server, err := net.Dial(network, address)
	if l.Conn = server; err != nil {
		return nil, err
	}
	return l, nil
}

func (l *slowLink) Write(data []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.Conn.Write(data)
}

func TestBatchThatIsSlowToUploadIsNotGivenUp(t *testing.T) {
	w, _ := startWriter(t)
	link := &slowLink{}
	nc, err := nats.Connect(w.Conn.ConnectedUrl(), nats.SetCustomDialer(link))
	if err != nil {
		t.Fatal(err)
	}
	defer nc.Close()
	if _, err := Commit(t.Context(), nc, newKeys(1)); err != nil { // it sets up the connection's inbox
		t.Fatal(err)
	}
	link.Lock()
	time.AfterFunc(commitTimeout+time.Second, link.Unlock)
	if first, err := Commit(t.Context(), nc, newKeys(20)[1:]); err != nil || first != 2 {
		t.Errorf("the batch begins at %d: %v", first, err)
	}
}

func TestBatchModeFollowsTheServerThroughNoise(t *testing.T) {
	const groups, size = 50_000, 40
	random := rand.New(rand.NewPCG(1, 2))
	var mode batchMode
	for _, server := range []struct {
		name            string
		singly, batched time.Duration // per write
		least, most     int           // percent of groups that go as a batch
	}{
		{"syncs", 600 * time.Microsecond, 250 * time.Microsecond, 95, 100},
		{"does not sync", 200 * time.Microsecond, 220 * time.Microsecond, 0, 10},
		{"syncs again", 600 * time.Microsecond, 250 * time.Microsecond, 95, 100},
		{"never answers a batch", 600 * time.Microsecond, commitTimeout / size, 0, 0},
	} {
		batches := 0
		for range groups {
			each := server.singly
			if mode.batchNext() {
				batches, each = batches+1, server.batched
			}
			mode.took(size, size*(each/2+time.Duration(random.Int64N(int64(each)))))
		}
		if share := 100 * batches / groups; share < server.least || share > server.most {
			t.Errorf("the server %s, and %d%% of the groups went as a batch", server.name, share)
		}
	}
}

func TestTrialsCostLittleOnASlowDisk(t *testing.T) {
	const fsync = 2 * time.Millisecond
	var mode batchMode
	var singly, total time.Duration
	for total < 10*time.Second {
		size := mode.groupLimit()
		spent := 4*fsync + time.Duration(size)*20*time.Microsecond
		if !mode.batchNext() {
			spent = time.Duration(size) * fsync
			singly += spent
		}
		mode.took(size, spent)
		total += spent
	}
	if singly > total/100 {
		t.Errorf("single messages took %s of the first %s", singly, total)
	}
}
