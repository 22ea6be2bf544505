package target

import (
	"errors"
	"fmt"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/task"
)

// maxReceiptBytes bounds the response that a task's record keeps until the write is read back.
const maxReceiptBytes = 32 << 10

// receipt keeps what "result" needs of an accepted write's response. Nothing is read back after a
// delete, so there the response is the expression's input too.
func (w *Write) receipt(r *response) task.Receipt {
	if !w.op.Result.ReadsResponse() || w.op.Kind == task.Delete {
		return task.Receipt{Result: w.result(r.value, r.vars)}
	}
	body, err := w.client.pick(nil, r.value, r.vars, maxReceiptBytes)
	if err != nil {
		return task.Receipt{Result: task.Result{Error: "$response cannot be kept until the read-back: " + err.Error()}}
	}
	return task.Receipt{Body: string(body)}
}

// result evaluates the operation's "result", if it has one.
func (w *Write) result(input any, vars expr.Vars) task.Result {
	if w.op.Result == nil {
		return task.Result{}
	}
	text, err := w.client.pick(w.op.Result, input, vars, wire.MaxResultBytes)
	if err != nil {
		return task.Result{Error: w.client.clean(err.Error(), maxDetail)}
	}
	return task.Result{Value: string(text)}
}

// pick gives an expression's value as JSON, with secrets redacted. A nil expression picks the whole input.
func (c *Client) pick(e *expr.Expr, value any, vars expr.Vars, limit int) ([]byte, error) {
	value, shown := c.redacted(value, vars)
	if e != nil {
		var err error
		if value, err = e.One(value, shown); err != nil {
			return nil, errors.New(expr.Cause(err))
		}
	}
	text := expr.Marshal(value)
	// The expression may have decoded a secret, or put one together.
	if len(text) <= limit && c.hasSecret(string(text)) {
		text = expr.Marshal(c.redactValue(value))
	}
	if len(text) > limit {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d KiB", len(text), limit>>10)
	}
	return text, nil
}
