package expr

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/itchyny/gojq"
)

const (
	// maxSteps bounds an evaluation in jq instructions, so that every worker gets the same result.
	maxSteps = 5_000_000
	// maxTime is a backstop for few but costly instructions. The clock is read every clockEvery
	// steps, and one gap counts as maxGap at most, so that a paused process does not use it up.
	maxTime    = 20 * time.Second
	maxGap     = time.Second
	clockEvery = 64
)

// ErrTooLong means that an evaluation went past its bounds.
var ErrTooLong = errors.New("it runs for too long")

var spent = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// errWithheld stands for an error that an expression raised with "error". Its text may hold a part
// of a secret, which could no longer be recognized.
var errWithheld = errors.New("it raised an error, whose text is left out because the response holds a secret")

// IsConfidential reports whether the response that the variables describe holds a secret.
func (v *Vars) IsConfidential() bool { return v.Confidential != nil && v.Confidential() }

// evaluate runs the expression, and stops once it has limit outputs.
func (e *Expr) evaluate(input any, vars *Vars, limit int) ([]any, error) {
	outputs, err := run(e.code, input, vars.values(e), limit)
	if _, raised := errors.AsType[gojq.ValueError](err); raised && vars.IsConfidential() {
		return nil, errWithheld
	}
	return outputs, err
}

// budget is a context that counts: gojq calls Done once per instruction.
type budget struct {
	context.Context
	steps int
	last  time.Time
	used  time.Duration
}

func (b *budget) Done() <-chan struct{} {
	if b.steps++; b.steps%clockEvery == 0 {
		now := time.Now()
		if !b.last.IsZero() {
			b.used += min(now.Sub(b.last), maxGap)
		}
		b.last = now
	}
	if b.Err() != nil {
		return spent
	}
	return nil
}

func (b *budget) Err() error {
	if b.steps > maxSteps || b.used > maxTime {
		return ErrTooLong
	}
	return nil
}

func run(code *gojq.Code, input any, values []any, limit int) (outputs []any, err error) {
	defer func() {
		// An intent or a response that makes the interpreter panic must not crash the worker at every delivery.
		if cause := recover(); cause != nil {
			outputs, err = nil, fmt.Errorf("jq failed: %v", cause)
		}
	}()
	iter := code.RunWithContext(&budget{Context: context.Background()}, input, values...)
	for len(outputs) < limit {
		value, ok := iter.Next()
		if !ok {
			break
		}
		if err, failed := value.(error); failed {
			return nil, err
		}
		outputs = append(outputs, value)
	}
	return outputs, nil
}
