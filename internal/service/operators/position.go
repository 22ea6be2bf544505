package operators

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/writeproof/writeproof/client/wire"
)

// Position is a place between two rows of a list, as stream sequences. Unlike an offset, it stays
// put when rows are added or removed. The zero value is the start of the list.
type Position struct {
	// seqs has a value for each stream that the list reads. See scan.from.
	seqs [3]uint64
	// before asks for the page that ends here, and not the one that starts here.
	before bool
}

// IsZero reports whether p is the start of the list.
func (p Position) IsZero() bool { return p == Position{} }

// distance is how many sequences lie between two positions, in all streams together.
func (p Position) distance(other Position) (n uint64) {
	for i, seq := range p.seqs {
		n += max(seq, other.seqs[i]) - min(seq, other.seqs[i])
	}
	return n
}

// String is the form that ParsePosition reads, such as "17", "17.40" or "-17".
func (p Position) String() string {
	text := fmt.Sprint(p.seqs[0], ".", p.seqs[1], ".", p.seqs[2])
	text = strings.TrimSuffix(strings.TrimSuffix(text, ".0"), ".0")
	if p.before {
		return "-" + text
	}
	return text
}

// ParsePosition reads a position from a link.
func ParsePosition(text string) (p Position, err error) {
	text, p.before = strings.CutPrefix(text, "-")
	for i, part := range strings.SplitN(text, ".", len(p.seqs)) {
		if p.seqs[i], err = strconv.ParseUint(part, 10, 63); err != nil {
			return Position{}, err
		}
	}
	return p, nil
}

// QueuePosition returns the position just after a task in the queue that it waits in, or zero if it is in none.
func (s *Service) QueuePosition(ctx context.Context, v wire.Verdict) (Position, error) {
	entry, err := s.store.FindQueued(ctx, v.Agent, v.Target, v.Task)
	if entry == nil {
		return Position{}, err
	}
	return Position{seqs: [3]uint64{entry.Seq + 1}}, nil
}
