package worker

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/consumer"
	"github.com/writeproof/writeproof/internal/target"
	"github.com/writeproof/writeproof/internal/target/mcptarget"
)

// setup is a configuration in force. A reload replaces it whole.
type setup struct {
	config  *config.Config
	targets map[string]*served
}

// Reload applies the configuration that load returns, either whole or not at all. A running task keeps
// its old profile until its message is next delivered. The outcome also goes to the log and the metrics.
func (w *Worker) Reload(ctx context.Context, load func() (*config.Config, error)) error {
	w.changing.Lock()
	defer w.changing.Unlock()
	config, err := load()
	var kept []string
	switch {
	case err != nil:
	case w.stopping.Load():
		err = errors.New("the worker is stopping")
	case len(config.Targets) == 0 && len(w.Config().Targets) > 0:
		// An editor or a deploy may have the file empty for a moment.
		err = errors.New("it has no targets, so every intent would become a dead letter; if that is meant, restart the worker")
	default:
		kept = keepFixed(config, w.Config())
		err = w.apply(ctx, config)
	}
	if err != nil {
		w.telemetry.Reloaded.Set(0)
		w.Log.Error().Err(err).Msg("the configuration was not reloaded, and the old one stays in force")
		return err
	}
	if err := w.registry.Update(ctx, w.describe()); err != nil {
		w.Log.Warn().Err(err).Msg("the other workers will learn of the new configuration later")
	}
	if w.responder != nil {
		if err := w.responder.Reload(); err != nil {
			w.Log.Warn().Err(err).Msg("cannot take requests for the new targets and queries")
		}
	}
	if len(kept) > 0 {
		w.Log.Warn().Strs("settings", kept).Msg("these settings keep their old values until the worker is restarted")
	}
	w.telemetry.Reloaded.Set(1)
	w.Log.Info().Int("targets", len(config.Targets)).Msg("configuration reloaded")
	return nil
}

// keepFixed restores the old values of the settings that need a restart, because streams, consumers or
// the listener were made with them. It returns the names of those that differed.
func keepFixed(next, old *config.Config) (kept []string) {
	keep(&kept, "lease", &next.Lease, old.Lease)
	keep(&kept, "retention", &next.Retention, old.Retention)
	keep(&kept, "replicas", &next.Replicas, old.Replicas)
	keep(&kept, "storage", &next.Storage, old.Storage)
	if next.TLS == nil || old.TLS == nil { // other files will do, but not switching it on or off
		keep(&kept, "tls", &next.TLS, old.TLS)
	}
	return kept
}

func keep[T any](kept *[]string, name string, next *T, old T) {
	if !reflect.DeepEqual(*next, old) {
		*kept, *next = append(*kept, name), old
	}
}

// apply first does all that can fail, and only then changes anything.
func (w *Worker) apply(ctx context.Context, config *config.Config) error {
	old, next := w.inForce.Load(), &setup{config, map[string]*served{}}
	consumers := map[string]*consumer.Target{}
	for name, t := range config.Targets {
		if err := w.prepare(ctx, t, old, next, consumers); err != nil {
			for _, c := range consumers {
				c.Stop()
			}
			for name := range config.Targets {
				if old.targets[name] == nil {
					w.flow.Forget(name)
				}
			}
			return fmt.Errorf("target %s: %w", name, err)
		}
	}

	for name, s := range next.targets {
		t := config.Targets[name]
		w.secrets.Join(name, t.Secrets)
		w.grace = max(w.grace, t.Timeout+recordingTime)
		before := s.client.Swap(w.newClient(t))
		if before != nil {
			before.Close()
		}
		s.handler.Order.ProfileChanged()
		s.gate.Configure(ctx, t)
	}
	w.inForce.Store(next)
	for name, c := range consumers {
		s := next.targets[name]
		c.Start()
		if s.consumer != nil {
			s.consumer.Stop()
		}
		s.consumer = c
	}
	for name, s := range old.targets {
		if next.targets[name] == nil {
			s.consumer.Stop()
			s.client.Load().Close()
			w.flow.Forget(name)
		}
	}
	return nil
}

// newClient gives the client of a target. An MCP command's next process starts only once its last has gone.
func (w *Worker) newClient(t *profile.Target) *target.Client {
	options := []target.Option{target.WithLog(w.Log.With().Str("target", t.Name).Logger()), target.WithCommands(w.commands)}
	return target.New(t, append(options, w.ClientOptions...)...)
}

// openCommands waits for the MCP commands that a killed worker has left running on the data folder.
func (w *Worker) openCommands(ctx context.Context) (err error) {
	w.commands, err = mcptarget.OpenCommands(ctx, w.Data)
	if err == nil {
		w.onStop(w.commands.Close)
	}
	return err
}

// prepare enters a target in the next setup, and sets up a consumer for it unless its old one will do.
func (w *Worker) prepare(ctx context.Context, t *profile.Target, old, next *setup, consumers map[string]*consumer.Target) (err error) {
	s, known := old.targets[t.Name]
	if !known {
		if s, err = w.serve(ctx, t); err != nil {
			return err
		}
	}
	next.targets[t.Name] = s
	if known && old.config.Targets[t.Name].Concurrency == t.Concurrency {
		return nil
	}
	c, err := w.consumer.Target(ctx, t.Name, t.Concurrency, s.gate, &s.handler)
	if err == nil {
		consumers[t.Name] = c
	}
	return err
}
