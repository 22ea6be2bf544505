package operators

import (
	"iter"
	"sync"
)

// prefetchReads is how many reads of a list run at once. That many of the largest records still
// fit a connection's buffer.
const prefetchReads = 32

// prefetch yields the result of read for each item, in order. It reads ahead to overlap the round trips.
// It takes nothing more from items once its caller has stopped, so a page of a long queue costs only that page.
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
				open = open[1:]
				if !yield(o.value, o.err) {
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
			open = append(open, o)
			if !drain(n - 1) {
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

// indexes yields 0 to n-1 as a list that cannot fail.
func indexes(n int) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		for i := range n {
			if !yield(i, nil) {
				return
			}
		}
	}
}
