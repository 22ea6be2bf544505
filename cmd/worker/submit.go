package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/writeproof/writeproof/client"
	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/config/duration"
	"github.com/writeproof/writeproof/internal/service"
)

// waitsAtOnce is how many status requests a waiting submit keeps open.
const waitsAtOnce = 64

type submitter struct {
	agent, user, target string
	wait                bool
	timeout             time.Duration

	client  *client.Client
	entries []entry
}

// receipt is what --json prints for an intent that is stored and has no verdict to show.
type receipt struct {
	Key       string `json:"key"`
	IntentSeq uint64 `json:"intent_seq"`
}

func submitCommand(g *globals) *cobra.Command {
	var s submitter
	cmd := &cobra.Command{
		Use:   "submit FILE --agent AGENT --target TARGET",
		Short: "Publish intents",
		Long: `Publish one intent, an array of them, or JSON Lines, in the file's order. FILE - is standard input.
All are checked before any is published. Submitting the same file again writes nothing twice.

With --json it prints one line for each intent. With --wait the exit code is the highest of:
0 confirmed, 3 another final verdict, 4 needs a person, 5 no verdict in time.`,
		Example: `  worker submit posts.jsonl --agent writer --target blog --wait
  echo '{"key": "hello", "operation": "create_post", "body": {"slug": "hello"}}' |
    worker submit - --agent writer --target blog`,
		Args: needs("a file of intents, or - for standard input"),
		RunE: func(cmd *cobra.Command, args []string) error { return s.run(g, cmd, args[0]) },
	}
	parsedFlag(cmd, &s.agent, "agent", "submit as this `AGENT`", parseName)
	userFlag(cmd, &s.user, "submit for this end `USER`")
	parsedFlag(cmd, &s.target, "target", "the `TARGET` to write to", parseName)
	cmd.Flags().BoolVar(&s.wait, "wait", false, "wait for the verdicts")
	timeoutFlag(cmd, &s.timeout, time.Minute, "give up after this `DURATION` without progress")
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("agent"), cmd.MarkFlagRequired("target")))
	return cmd
}

func (s *submitter) run(g *globals, cmd *cobra.Command, path string) (err error) {
	if s.entries, err = readIntentsFor(cmd, path, s.user); err != nil {
		return fmt.Errorf("%w\nNothing was published", err)
	}
	ctx, out, options := cmd.Context(), cmd.OutOrStdout(), g.connectOptions(cmd)
	options.AgentOnly = true
	nc, err := g.connect(cmd, options)
	if err != nil {
		return err
	}
	defer nc.Close()
	if s.client, err = client.New(nc, s.agent); err != nil {
		return err
	}

	receipts, err := s.publish(ctx, g.progress(cmd, "publish", len(s.entries)))
	if enabled, _ := nc.ConnectedServerJetStream(); errors.Is(err, client.ErrNoStream) && !enabled {
		return fmt.Errorf("%w.\nThis NATS server has no JetStream: start it with Writeproof's nats.conf", err)
	} else if err != nil {
		return err
	}
	if !s.wait {
		return s.print(g, out, receipts, make([]wire.Verdict, len(receipts)))
	}
	found, obstacle := s.await(ctx, g.progress(cmd, "wait", len(s.entries)))
	if err := s.print(g, out, receipts, found); err != nil {
		return err
	}
	return s.outcome(ctx, found, obstacle)
}

// publish stores the intents in their order, which decides which of two updates is the later.
func (s *submitter) publish(ctx context.Context, progress *report.Progress) (receipts []receipt, _ error) {
	defer progress.Close()
	publishing, giveUp := context.WithCancel(ctx)
	defer giveUp()
	idle := time.AfterFunc(s.timeout, giveUp)
	defer idle.Stop()
	intents := make([][]byte, len(s.entries))
	for i, e := range s.entries {
		intents[i] = e.raw
	}
	for stored, err := range s.client.SubmitAllRaw(publishing, s.target, intents) {
		e := s.entries[len(receipts)]
		if err != nil && publishing.Err() != nil && ctx.Err() == nil {
			err = fmt.Errorf("gave up after %s: %w", duration.Format(s.timeout), err)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w\n%s. It is safe to submit the whole file again", e.line, err, s.published(len(receipts), err))
		}
		receipts = append(receipts, receipt{Key: e.key, IntentSeq: stored.Seq})
		idle.Reset(s.timeout)
		progress.Step()
	}
	return receipts, nil
}

// published says how far a submit had come when it failed.
func (s *submitter) published(acknowledged int, failure error) string {
	all := report.Count(len(s.entries), "intent")
	if errors.Is(failure, client.ErrMaybeStored) {
		return fmt.Sprintf("NATS acknowledged %d of %s, and any of the rest may be stored", acknowledged, all)
	}
	return fmt.Sprintf("%d of %s published", acknowledged, all)
}

// await gives each intent's latest verdict, zero where it has none, and the last error that prevented
// one. Each verdict renews the timeout, so that it need not grow with the file.
func (s *submitter) await(ctx context.Context, progress *report.Progress) (found []wire.Verdict, obstacle error) {
	defer progress.Close()
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	idle := time.AfterFunc(s.timeout, giveUp)
	defer idle.Stop()

	var mu sync.Mutex
	found = make([]wire.Verdict, len(s.entries))
	askAll := func(ctx context.Context, ask func(context.Context, string, []byte) (wire.Verdict, error)) {
		var group errgroup.Group
		group.SetLimit(waitsAtOnce)
		for i, e := range s.entries {
			if settled(found[i]) || ctx.Err() != nil {
				continue
			}
			group.Go(func() error {
				v, err := ask(ctx, s.target, e.raw)
				mu.Lock()
				defer mu.Unlock()
				if v.Status != "" {
					found[i] = v
				}
				if settled(v) {
					idle.Reset(s.timeout)
					progress.Step()
				} else if err != nil && ctx.Err() == nil {
					obstacle = err
				}
				return nil
			})
		}
		_ = group.Wait() // errors are in obstacle
	}
	askAll(waiting, s.client.WaitRaw)

	// Intents behind those that were stuck were never asked about, and may well have their verdicts.
	lastTry, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	askAll(lastTry, s.client.StatusRaw)
	return found, obstacle
}

func settled(v wire.Verdict) bool { return v.Status != "" && !v.Status.Active() }

// markRepeat marks a verdict whose task an earlier intent made. A status reply does not say so itself.
func markRepeat(v wire.Verdict, stored receipt) wire.Verdict {
	v.Repeat = service.IsRepeat(v, stored.IntentSeq)
	return v
}

func (s *submitter) print(g *globals, out io.Writer, receipts []receipt, found []wire.Verdict) (err error) {
	switch {
	case g.json:
		for i := 0; i < len(found) && err == nil; i++ {
			if found[i].Status == "" {
				err = report.JSON(out, receipts[i])
			} else {
				err = report.JSON(out, found[i])
			}
		}
	case !s.wait || len(found) == 0:
		_, err = fmt.Fprintf(out, "Published %s. Follow with: worker tasks --agent %s --target %s\n", report.Count(len(receipts), "intent"), s.agent, s.target)
	case len(found) == 1 && found[0].Status != "":
		err = report.Account(out, report.Detail{Verdict: markRepeat(found[0], receipts[0])})
	default:
		var t report.Table
		t.Row("KEY", "VERDICT", "TASK", "SUMMARY")
		for i, v := range found {
			if v.Status == "" {
				v.Status = "none yet"
			}
			t.Row(receipts[i].Key, report.State(v), v.Task, report.Summary(markRepeat(v, receipts[i])))
		}
		_, err = io.WriteString(out, t.String())
	}
	return err
}

// outcome is nil only if every intent is confirmed.
func (s *submitter) outcome(ctx context.Context, found []wire.Verdict, obstacle error) error {
	code, open := exitDone, 0
	for _, v := range found {
		switch {
		case !settled(v):
			open++
		case !v.Status.Final():
			code = max(code, exitNeedsPerson)
		case v.Status != wire.Confirmed:
			code = max(code, exitNotConfirmed)
		}
	}
	if open == 0 && code == exitDone {
		return nil
	} else if open == 0 {
		return &exitError{code: code}
	}
	message := "No verdict for " + report.Count(open, "intent")
	if ctx.Err() == nil {
		message += " within " + duration.Format(s.timeout)
	}
	if obstacle != nil {
		message += ": " + obstacle.Error()
	}
	return &exitError{exitNoVerdict, message + ".\nWhat was published is stored and will be carried out. To go on waiting, run the same command again."}
}
