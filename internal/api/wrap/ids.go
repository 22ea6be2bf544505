package wrap

import (
	"encoding/json"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
)

// ownIDs makes the ids of wrap's own requests. They are numbers that fit in 32 bits, since some servers take
// no others, and far from where a host or a server counts.
type ownIDs struct {
	first int64
	used  atomic.Int64
}

func newOwnIDs() *ownIDs { return &ownIDs{first: 1<<30 + rand.Int64N(1<<29)} }

func (o *ownIDs) next() json.RawMessage {
	return strconv.AppendInt(nil, o.first+o.used.Add(1), 10)
}

func (o *ownIDs) has(id json.RawMessage) bool {
	n, err := strconv.ParseInt(string(id), 10, 64)
	return err == nil && n > o.first && n <= o.first+o.used.Load()
}
