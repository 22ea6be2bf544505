package quota

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/writeproof/writeproof/internal/config"
)

// maxCharges is how many charges a ledger lists. Older ones remain only as a sum.
const maxCharges = 1024

// ledger is one agent's token bucket. Workers reach intents out of order and some twice, so a level alone
// would not do: it lists the latest charges, and works out the level at any time among them.
type ledger struct {
	// start is the state after the charges that are no longer listed.
	start level
	// charges is sorted by time.
	charges []charge
	changed bool
}

// charge is one task: a hash of its record key, and when its intent was stored, in Unix microseconds.
type charge struct {
	Key uint64
	At  int64
}

// level is how many of the bucket's tokens were used at a time, in Unix microseconds.
type level struct {
	Used float64
	At   int64
}

// refilled is the level at a later time, with no charge in between.
func (l level) refilled(at int64, q config.Quota) level {
	refill := float64(at-l.At) * float64(q.Count) / float64(q.Per.Microseconds())
	return level{Used: max(0, min(l.Used, float64(q.Count))-refill), At: at} // the quota may have been lowered
}

type chargeResult int

const (
	undecided chargeResult = iota
	granted
	exceeded
	// tooOld means that the charge is from before those that the ledger lists.
	tooOld
)

// add grants a charge if the bucket had a token for it, and no later charge would then have lacked one.
// With lastResort, a charge that is too old counts as made at the oldest time that can be judged.
func (l *ledger) add(c charge, q config.Quota, retention time.Duration, lastResort bool) chargeResult {
	// After the retention, a key makes a new task.
	same := func(earlier charge) bool { return earlier.Key == c.Key && c.At-earlier.At < retention.Microseconds() }
	switch {
	case slices.ContainsFunc(l.charges, same):
		return granted
	case c.At < l.start.At && !lastResort:
		return tooOld
	}
	c.At = max(c.At, l.start.At)
	position, _ := slices.BinarySearchFunc(l.charges, c.At, func(other charge, at int64) int { return cmp.Compare(other.At, at) })
	charges := slices.Insert(slices.Clone(l.charges), position, c)
	now := l.start
	for i, next := range charges {
		now = now.refilled(next.At, q)
		if i > position && now.Used == 0 {
			break // the bucket is full again, so the new charge makes no difference from here on
		}
		now.Used++
		if i >= position && now.Used > float64(q.Count) {
			return exceeded
		}
	}
	if len(charges) > maxCharges {
		l.start = l.start.refilled(charges[0].At, q)
		l.start.Used++
		charges = charges[1:]
	}
	l.charges = charges
	l.changed = true
	return granted
}

// usedUp is a ledger that had no token left at a time.
func usedUp(at int64, q config.Quota) *ledger {
	return &ledger{start: level{Used: float64(q.Count), At: at}}
}

// encode gives start and then the charges, as big-endian numbers.
func (l *ledger) encode() []byte {
	data, _ := binary.Append(nil, binary.BigEndian, l.start) // values of a fixed size always encode
	data, _ = binary.Append(data, binary.BigEndian, l.charges)
	return data
}

// decodeLedger reads a stored value. A damaged one counts as a quota that
// was used up when the value was stored, and so it refills by itself.
func decodeLedger(data []byte, storedAt time.Time, q config.Quota) *ledger {
	l := &ledger{}
	n, err := binary.Decode(data, binary.BigEndian, &l.start)
	if err == nil {
		l.charges = make([]charge, len(data[n:])/binary.Size(charge{}))
		_, _ = binary.Decode(data[n:], binary.BigEndian, l.charges) // it has been sized to fit
	}
	if err != nil || len(l.encode()) != len(data) || !l.plausible(storedAt) {
		return usedUp(storedAt.UnixMicro(), q)
	}
	return l
}

// plausible reports whether a ledger's level is a number of tokens, and its times are in order and not
// after it was stored. The hour allows for servers whose clocks differ.
func (l *ledger) plausible(storedAt time.Time) bool {
	at := l.start.At
	for _, c := range l.charges {
		if c.At < at {
			return false
		}
		at = c.At
	}
	return l.start.Used >= 0 && l.start.At >= 0 && at <= storedAt.Add(time.Hour).UnixMicro()
}
