package mcptarget

import (
	"context"

	"github.com/writeproof/writeproof/internal/config/profile"
)

// ServerName is the name that the server gives itself. It is empty if the server gives none, or cannot be reached.
func (c *Client) ServerName(ctx context.Context, base profile.Base) string {
	s, failure := c.acquire(ctx, base)
	if failure != nil {
		return ""
	}
	defer s.release()
	if hello := s.sdk.InitializeResult(); hello != nil && hello.ServerInfo != nil {
		return hello.ServerInfo.Name
	}
	return ""
}
