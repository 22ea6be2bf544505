package target

import "github.com/writeproof/writeproof/internal/task/intent"

// ResourceKey works out an intent's resource key without checking the rest of it. It is empty if that fails.
func (c *Client) ResourceKey(agent string, in *intent.Intent, fingerprint string) string {
	op, ok := c.target.Operations[in.Operation]
	c, err := c.ForUser(in.User)
	if !ok || err != nil {
		return ""
	}
	w := c.uncheckedWrite(op, agent, in, fingerprint)
	_ = w.bindID() // the key may not need the id
	if w.bindResourceKey() != nil {
		return ""
	}
	return w.plan.ResourceKey
}
