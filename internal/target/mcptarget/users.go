package mcptarget

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/writeproof/writeproof/internal/config/profile"
)

// maxUserSessions is how many end users of one target keep their sessions. Past that, the session that was
// used longest ago ends, and its user gets a new one when they come back.
const maxUserSessions = 256

func newUserClients() *lru.Cache[string, *Client] {
	// Ending a session takes a request, for which the next user must not wait.
	clients, _ := lru.NewWithEvict(maxUserSessions, func(_ string, c *Client) { go c.endSession() }) // it fails only for a size below 1
	return clients
}

// ForUser returns the client of one end user, for a target with user_token, and the profile whose secrets know
// that user's tokens. A server ties a session and its list of tools to the user who began it, so none is shared.
func (c *Client) ForUser(user string) (*Client, *profile.Target) {
	if known, ok := c.users.Get(user); ok {
		return known, known.target
	}
	own := c.target.ForUser()
	fresh := &Client{target: own, log: c.log, commands: c.commands, server: newServer(""), web: c.web.ForUser(user, own)}
	if c.server.clients.Load() == 0 {
		return fresh, own // a client that is closed keeps no session
	}
	fresh.server.clients.Add(1)
	if known, ok, _ := c.users.PeekOrAdd(user, fresh); ok {
		return known, known.target
	}
	return fresh, own
}
