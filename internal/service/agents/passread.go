package agents

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/target/transport"
	"github.com/writeproof/writeproof/internal/task"
)

// PassRead makes a proxied read under the rules for a query, and returns when its response begins. It fails with
// ErrNotAllowed or a *flow.HeldError if the target has not seen it. The agent's turn ends with the response's
// headers, so that a long download holds up no other read.
func (s *Service) PassRead(ctx context.Context, client *target.Client, owner task.Owner, read *target.ProxiedRead) (*http.Response, error) {
	name := client.Profile().Name
	if refused := s.refusedName(owner.Agent, name, read); refused != "" {
		s.worker.QueryRefused(name)
		return nil, fmt.Errorf("%w: agent %s may not use %s.%.80s, so do not try again", ErrNotAllowed, owner.Agent, name, refused)
	}
	var response *http.Response
	var failure error
	err := s.worker.RunQuery(ctx, name, owner, func(ctx context.Context) {
		response, failure = client.Pass(ctx, read) //nolint:bodyclose // the caller does
		if failure != nil || !isAboutTarget(response.StatusCode, client) {
			return
		}
		if wait := transport.RetryAfter(response.Header); wait > 0 { // before the next read gets this one's turn
			s.worker.HoldReads(ctx, name, owner.User, wait)
		}
	})
	if err != nil {
		return nil, err
	}
	return response, failure
}

// isAboutTarget reports whether a wait that comes with this status is for all reads. With user_token, a 429 is one user's.
func isAboutTarget(status int, client *target.Client) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests && client.Profile().UserToken == nil
}

// refusedName gives the query that the agent would need and may not use, or the empty string.
func (s *Service) refusedName(agent, targetName string, read *target.ProxiedRead) string {
	allows := func(name string) bool { return s.worker.Config().Agents.Allows(agent, targetName, name) }
	if !slices.ContainsFunc(read.Names, allows) {
		return read.Names[0]
	}
	for _, name := range read.Lookalikes {
		if !allows(name) {
			return name
		}
	}
	return ""
}
