package kv

import (
	"cmp"
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/broker"
	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/task"
)

// The names of the streams that are not in package wire.
const (
	DecisionStream = "WRITEPROOF_DECISIONS"
	ReviewStream   = "WRITEPROOF_REVIEWS"
	TaskBucket     = "writeproof_tasks"
	TaskStream     = "KV_" + TaskBucket
)

// KeySubject is the subject of a key in the task bucket.
func KeySubject(key string) string { return "$KV." + TaskBucket + "." + key }

// DecisionSubject is where decisions on a target's tasks are stored.
func DecisionSubject(target string) string { return "writeproof.decisions." + target }

// Settings is what the configuration says about storage.
type Settings struct {
	Replicas  int
	Retention time.Duration
	Storage   config.Storage
	Namespace Namespace
	// ServerSyncs is true if the server is known to sync every message.
	ServerSyncs bool
	// DigestFiles sums up the files of a stream. It is nil unless the server is embedded. See checkpoint.go.
	DigestFiles func(ctx context.Context, stream string) (string, error)
	// MayChange, unless it is nil, is asked before a set-up changes anything. The store has no streams yet.
	MayChange func(context.Context, *Store) error
	// Log is told of failures in background work.
	Log zerolog.Logger
}

// SettingsOf picks the settings out of a configuration.
func SettingsOf(config *config.Config) Settings {
	return Settings{Replicas: config.Replicas, Retention: config.Retention, Storage: config.Storage}
}

// shortestWindow is the shortest window for duplicates of Nats-Msg-Id that a server accepts.
const shortestWindow = 100 * time.Millisecond

// definition says how a stream is made, and which field of the store holds it.
type definition struct {
	field **Stream
	// prefix starts every subject of the stream, and keys matches what may follow it.
	prefix, keys string
	config       jetstream.StreamConfig
	// An auxiliary stream may be missing from a store that an older worker set up. Commands work without it.
	auxiliary bool
	// rollsUp is for a stream with one value to a key, whose values are both replaced and deleted. See rollup.go.
	rollsUp bool
}

// definitions lists the streams, that of the tasks first and that of the intents last. This is the
// one place where the namespace is applied.
func (s *Store) definitions() []definition {
	settings := s.settings
	compression := jetstream.NoCompression
	if broker.CompressesSafely(s.Conn) {
		compression = jetstream.S2Compression
	}
	all := []definition{
		// Buckets are made as streams, to set what the KV API will not. Direct reads stay off because a
		// replica may be behind. History is 1: see removals.go for what that takes.
		{field: &s.Tasks, prefix: KeySubject(""), keys: ">", config: jetstream.StreamConfig{
			Name: TaskStream, Description: "Tasks and resource locks",
			MaxMsgsPerSubject: 1, AllowRollup: true, AllowAtomicPublish: true,
		}},
		{field: &s.Verdicts, prefix: "writeproof.verdicts.", keys: ">", config: jetstream.StreamConfig{
			Name: wire.VerdictStream, Description: "Verdicts",
			MaxAge: settings.Retention, Duplicates: min(maxDuplicateWindow, settings.Retention), AllowAtomicPublish: true,
			MaxMsgsPerSubject: maxAnswers, Compression: compression,
		}},
		{field: &s.Reviews, prefix: "writeproof.reviews.", keys: "*.*.*", rollsUp: true, config: jetstream.StreamConfig{
			Name: ReviewStream, Description: "Tasks that wait for approval or review",
		}},
		{field: &s.DeadLetters, prefix: "writeproof.deadletters.", keys: ">", rollsUp: true, config: jetstream.StreamConfig{
			Name: wire.DeadLetterStream, Description: "Intents that could not be carried out",
		}},
		{field: &s.Decisions, prefix: DecisionSubject(""), keys: ">", config: jetstream.StreamConfig{
			Name: DecisionStream, Description: "Decisions not yet carried out",
			Retention: jetstream.WorkQueuePolicy, Duplicates: 10 * time.Second,
		}},
		{field: &s.Flow, prefix: "$KV.writeproof_flow.", keys: ">", auxiliary: true, config: jetstream.StreamConfig{
			Name: "KV_writeproof_flow", Description: "Pauses, breakers and rates of targets", MaxMsgsPerSubject: 1, AllowRollup: true,
		}},
		{field: &s.timers, prefix: "writeproof.timers.", keys: "*", auxiliary: true, rollsUp: true, config: jetstream.StreamConfig{
			Name: "WRITEPROOF_TIMERS", Description: "Times at which tasks are evaluated again", AllowAtomicPublish: true,
		}},
		{field: &s.waiters, prefix: "writeproof.waiters.", keys: "*.*", auxiliary: true, rollsUp: true, config: jetstream.StreamConfig{
			Name: "WRITEPROOF_WAITERS", Description: "Tasks that wait for other tasks", AllowAtomicPublish: true,
		}},
		{field: &s.notices, prefix: "writeproof.notices.", keys: "*", auxiliary: true, config: jetstream.StreamConfig{
			Name: "WRITEPROOF_NOTICES", Description: "Which tasks write to which lists", MaxAge: task.NoticeLife, AllowAtomicPublish: true,
		}},
		{field: &s.workers, prefix: workersPrefix, keys: ">", auxiliary: true, rollsUp: true, config: jetstream.StreamConfig{
			Name: workersStream, Description: "Running workers",
		}},
		{field: &s.batches, prefix: "$KV.writeproof_batches.", keys: ">", auxiliary: true, rollsUp: true, config: jetstream.StreamConfig{
			Name: "KV_writeproof_batches", Description: "Replays and discards of groups of dead letters",
			MaxAge: 7 * 24 * time.Hour,
		}},
		{field: &s.quotas, prefix: "$KV.writeproof_quotas.", keys: ">", auxiliary: true, config: jetstream.StreamConfig{
			Name: "KV_writeproof_quotas", Description: "What agents have used of their quotas", MaxMsgsPerSubject: 1, AllowRollup: true,
			MaxAge: 7 * 24 * time.Hour, // long after the longest quota has been refilled
		}},
		{field: &s.removals, prefix: "$KV.writeproof_removals.", keys: ">", auxiliary: true, config: jetstream.StreamConfig{
			Name: "KV_writeproof_removals", Description: "What the retention has removed from the task bucket", MaxMsgsPerSubject: 1, AllowRollup: true,
		}},
		{field: &s.checks, prefix: "$KV.writeproof_checks.", keys: ">", auxiliary: true, rollsUp: true, config: jetstream.StreamConfig{
			Name: "KV_writeproof_checks", Description: "The state in which the last worker left the task bucket",
		}},
		// The server drops a message whose Nats-Msg-Id it has seen, whatever its body, and reports it
		// as stored. So the window is as short as can be, and the task bucket does the deduplication.
		{field: &s.Intents, prefix: "writeproof.intents.", keys: "*.*", config: jetstream.StreamConfig{
			Name: wire.IntentStream, Description: "Intents not yet answered",
			Retention: jetstream.WorkQueuePolicy, Duplicates: shortestWindow,
			// Replicated streams share their syncs without batches, so there agents need not be allowed to stage any.
			AllowAtomicPublish: settings.Replicas == 1,
		}},
	}
	for i := range all {
		d := &all[i]
		d.config.Name = s.ns.Name(d.config.Name)
		d.prefix = s.ns.Name(d.prefix)
		d.config.Subjects = []string{d.prefix + d.keys}
		d.config.Replicas = settings.Replicas
		d.config.Storage = jetstream.FileStorage
		d.config.Duplicates = cmp.Or(d.config.Duplicates, shortestWindow)
		d.config.Discard = jetstream.DiscardNew // a full stream refuses, and never drops what it has acknowledged
		if d.rollsUp {
			d.config.MaxMsgsPerSubject = rollUpLimit
			d.config.AllowRollup = true
		}
	}
	return all
}
