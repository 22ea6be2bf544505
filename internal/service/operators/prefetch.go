package operators

import (
	"iter"
	"sync"
)

// prefetchReads is how many reads of a list run at once. That many of the largest records still
// fit a connection's buffer.
const prefetchReads = 32

// prefetch yields the result of read for each item, in order. It reads ahead to overlap the round trips.
func prefetch[T, R any](items iter.Seq2[T, error], read func(T) (R, error)) iter.Seq2[R, error] {
	return prefetchN(prefetchReads, items, read)
}

// prefetchN is prefetch with n reads at once.
func prefetchN[T, R any](n int, items iter.Seq2[T, error], read func(T) (R, error)) iter.Seq2[R, error] {
	type outcome struct {
		value R
		err   error
		done  sync.WaitGroup
	}
	return func(yield func(R, error) bool) {
		var open []*outcome
		// drain yields the oldest outcomes until only keep are open.
		drain := func(keep int) bool {
			for len(open) > keep {
				o := open[0]
				o.done.Wait()
				if open = open[1:]; !yield(o.value, o.err) {
					return false
				}
			}
			return true
		}
		for item, err := range items {
			o := &outcome{err: err}
			if err == nil {
				o.done.Go(func() { o.value, o.err = read(item) })
			}
			if open = append(open, o); !drain(n - 1) {
				return
			}
		}
		drain(0)
	}
}

// Each yields the items of a slice as a list that cannot fail.
func Each[T any](items []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}
