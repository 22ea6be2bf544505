package bench

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/writeproof/writeproof/client/wire"
)

// stall is how long a run may go without a verdict, beyond what the target's latency explains.
const stall = 2 * time.Minute

// load is a crowd of agents, each of which submits its next intent once the last has a verdict.
type load struct {
	Options
	text string
	// writes has one entry per intent, whose key and slug are its index.
	writes []write
	took   time.Duration
}

type write struct {
	waited  time.Duration
	verdict verdict
}

// verdict is the part of a verdict that is checked.
type verdict struct {
	Key      string        `json:"key"`
	Status   wire.Status   `json:"status"`
	Content  wire.Content  `json:"content"`
	Resource wire.Resource `json:"resource"`
}

func newLoad(o Options) *load {
	const words = "Some words of a post. "
	return &load{Options: o, text: strings.Repeat(words, o.Size/len(words)+1)[:o.Size], writes: make([]write, o.Intents)}
}

// bodyFormat takes a post's index and its text.
const bodyFormat = `{"slug":"%[1]d","title":"A post","markdown":"%[2]s"}`

func (l *load) intent(i int) []byte {
	return fmt.Appendf(nil, `{"key":"%d","operation":"create_post","body":`+bodyFormat+`}`, i, l.text)
}

func (l *load) body(i int) string { return fmt.Sprintf(bodyFormat, i, l.text) }

// run puts every intent through submit, which returns its verdict.
func (l *load) run(ctx context.Context, submit func(ctx context.Context, i int, intent []byte) (verdict, error)) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	patience := stall + 2*l.Latency
	watchdog := time.AfterFunc(patience, func() { giveUp(fmt.Errorf("no verdict has come for %s", patience)) })
	defer watchdog.Stop()

	agents, running := errgroup.WithContext(ctx)
	var next atomic.Int64
	var stepping sync.Mutex
	began := time.Now()
	for range min(l.Agents, l.Intents) {
		agents.Go(func() error {
			for i := int(next.Add(1) - 1); i < l.Intents; i = int(next.Add(1) - 1) {
				submitted := time.Now()
				v, err := submit(running, i, l.intent(i))
				waited := time.Since(submitted)
				if err == nil && rand.Float64() < l.Repeats {
					_, err = submit(running, i, l.intent(i))
				}
				if err != nil {
					return cmp.Or(context.Cause(running), err)
				}
				l.writes[i] = write{waited, v}
				stepping.Lock()
				watchdog.Reset(patience)
				l.Step()
				stepping.Unlock()
			}
			return nil
		})
	}
	err := agents.Wait()
	l.took = time.Since(began)
	return err
}
