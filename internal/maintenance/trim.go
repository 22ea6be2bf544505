package maintenance

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/writeproof/writeproof/internal/kv"
)

// Uncharged answers and refused tasks (see kv.Uncharged) may take a part of the store between them. Past it, the
// agents that hold the most lose their oldest, which have changed nothing. A cancellation is a promise and is never
// removed early, so an agent that holds too many is refused further ones.

// These divide the store's size.
const (
	// answersShare gives the room for all answers and refused tasks.
	answersShare = 8
	// cancelledShare gives the room for one agent's cancellations.
	cancelledShare = 32
	// weighingShare gives how much a worker stores before it adds them all up again.
	weighingShare = 32
)

const removalsAtOnce = 16

// trimmer limits what agents store without making a task that runs.
type trimmer struct {
	store *kv.Store
	log   zerolog.Logger
	// nextLetter is where trimInvalid goes on.
	nextLetter uint64
	// weighedAt is the store's count of uncharged bytes at the last weighing. Before the first it is zero,
	// and what earlier runs stored is not known.
	weighedAt int64
}

func (t *trimmer) trimInvalid(ctx context.Context) error {
	return t.store.TrimInvalid(ctx, &t.nextLetter)
}

// holding is one agent's answers and refused tasks.
type holding struct {
	values []kv.Uncharged
	bytes  int64
}

// trimUncharged brings the uncharged values back within their limits, if enough have been added to make that worth a look.
func (t *trimmer) trimUncharged(ctx context.Context) error {
	count := t.store.UnchargedBytes()
	added := count - t.weighedAt
	if added == 0 {
		return nil
	}
	space, err := t.store.Regulate(ctx)
	if err != nil || t.weighedAt > 0 && added < space.Size/weighingShare {
		return err
	}
	if space.Used > space.Size/cancelledShare {
		holdings, err := t.weigh(ctx, space.Size)
		if err != nil {
			return err
		}
		most := fairLimit(holdings, space.Size/answersShare)
		for agent, h := range holdings {
			if err := t.shrink(ctx, agent, h, most); err != nil {
				return err
			}
		}
	}
	t.weighedAt = count
	return nil
}

// weigh adds up what each agent holds. It also tells the store who may cancel no more keys.
func (t *trimmer) weigh(ctx context.Context, storeSize int64) (map[string]*holding, error) {
	holdings := map[string]*holding{}
	cancelled := map[string]int64{}
	noCancelling := map[string]bool{}
	err := t.store.EachUncharged(ctx, func(agent string, v kv.Uncharged) {
		if v.Cancellation {
			cancelled[agent] += v.Bytes
			noCancelling[agent] = cancelled[agent] > storeSize/cancelledShare
			return
		}
		h := cmp.Or(holdings[agent], &holding{})
		h.values = append(h.values, v)
		h.bytes += v.Bytes
		holdings[agent] = h
	})
	if err != nil {
		return nil, err
	}
	t.store.RefuseCancelling(noCancelling)
	return holdings, nil
}

// fairLimit is the most bytes that each agent may keep, so that they all fit the room. What small holdings
// leave over goes to the large ones.
func fairLimit(holdings map[string]*holding, room int64) int64 {
	smallestFirst := slices.SortedFunc(maps.Values(holdings), func(a, b *holding) int { return cmp.Compare(a.bytes, b.bytes) })
	left := room
	for i, h := range smallestFirst {
		share := left / int64(len(smallestFirst)-i)
		if h.bytes > share {
			return share
		}
		left -= h.bytes
	}
	return room
}

// shrink removes an agent's oldest values until it has no more than so many bytes.
func (t *trimmer) shrink(ctx context.Context, agent string, h *holding, most int64) error {
	if h.bytes <= most {
		return nil
	}
	t.log.Warn().Str("agent", agent).Int64("bytes", h.bytes).
		Msg("an agent's refused, invalid and repeated intents take too much of the store, so the oldest answers to them are removed early")
	slices.SortFunc(h.values, func(a, b kv.Uncharged) int { return a.StoredAt.Compare(b.StoredAt) })
	var removing errgroup.Group
	removing.SetLimit(removalsAtOnce)
	for _, v := range h.values {
		if h.bytes <= most {
			break
		}
		h.bytes -= v.Bytes
		removing.Go(func() error { return t.store.RemoveUncharged(ctx, v) })
	}
	return removing.Wait()
}
