package kv

import "strings"

// These are the subjects on which workers reach each other. Nothing on them is stored.

// PingSubject is answered by the worker with an id, for as long as it runs.
func (n Namespace) PingSubject(id string) string { return n.Name("writeproof.workers.ping.") + id }

// ServesSubject is answered by every running worker that has a profile for the target.
func (n Namespace) ServesSubject(target string) string {
	return n.Name("writeproof.workers.serves.") + target
}

// EarlierReleaseSubject has a subscription from each running worker of an earlier release, and from no later one.
func (n Namespace) EarlierReleaseSubject() string { return n.Name("writeproof.workers.catalog") }

// AroundEarlierReleaseSubject is a wildcard that matches both EarlierReleaseSubject and UnusedSubject.
func (n Namespace) AroundEarlierReleaseSubject() string { return n.Name("writeproof.workers.*") }

// UnusedSubject has no subscription from any worker. Whoever gets its messages listens with a wildcard.
func (n Namespace) UnusedSubject() string { return n.Name("writeproof.workers.unused") }

// CallSubject is the subject of the call with a name, which is made of valid names and dots.
func (s *Store) CallSubject(name string) string { return s.ns.Name("writeproof.workers.call.") + name }

// MayReplyTo is false for a reply subject that would put the answer in a stream or a bucket. NATS
// permissions do not cover reply subjects.
func MayReplyTo(subject string) bool {
	return !strings.HasPrefix(subject, "$") && !strings.HasPrefix(subject, "writeproof")
}
