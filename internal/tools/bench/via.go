package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/writeproof/writeproof/client"
	"github.com/writeproof/writeproof/client/groupcommit"
	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/kv"
	"github.com/writeproof/writeproof/internal/worker"
	"github.com/writeproof/writeproof/internal/worker/web"
)

// overNATS publishes the intents, and reads their verdicts from the verdict stream.
func (l *load) overNATS(ctx context.Context, nc *nats.Conn, namespace kv.Namespace) error {
	js, err := jetstream.New(nc)
	if err != nil {
		return err
	}
	consumer, err := js.OrderedConsumer(ctx, namespace.Name(wire.VerdictStream), jetstream.OrderedConsumerConfig{})
	if err != nil {
		return err
	}
	answers := make([]chan verdict, l.Intents)
	for i := range answers {
		answers[i] = make(chan verdict, 1)
	}
	hearing, err := consumer.Consume(func(m jetstream.Msg) {
		var v verdict
		if json.Unmarshal(m.Data(), &v) != nil {
			return
		}
		if i, err := strconv.Atoi(v.Key); err == nil && i < len(answers) && len(answers[i]) == 0 {
			answers[i] <- v
		}
	})
	if err != nil {
		return err
	}
	defer hearing.Stop()

	publish := publisher(js, namespace)
	return l.run(ctx, func(ctx context.Context, i int, intent []byte) (verdict, error) {
		if err := publish(ctx, intent); err != nil {
			return verdict{}, fmt.Errorf("store an intent: %w", err)
		}
		select {
		case v := <-answers[i]:
			return v, nil
		case <-ctx.Done():
			return verdict{}, ctx.Err()
		}
	})
}

// publisher is the public client. That knows only the default subjects, so in another namespace its
// writer is used directly.
func publisher(js jetstream.JetStream, namespace kv.Namespace) func(context.Context, []byte) error {
	if namespace == kv.Default {
		agent, _ := client.New(js.Conn(), name) // the name is valid
		return func(ctx context.Context, intent []byte) error {
			_, err := agent.SubmitRaw(ctx, name, intent)
			return err
		}
	}
	writer := &groupcommit.Writer{Conn: js.Conn(), Single: func(ctx context.Context, m *nats.Msg) (uint64, error) {
		_, err := js.PublishMsg(ctx, m)
		return 0, err
	}}
	return func(ctx context.Context, intent []byte) error {
		_, err := writer.Write(ctx, &nats.Msg{Subject: namespace.Name(wire.IntentSubject(name, name)), Data: intent})
		return err
	}
}

// overHTTP posts each intent to one of the workers in turn, and waits for its verdict in the response.
func (l *load) overHTTP(ctx context.Context, workers []*worker.Worker, token string) error {
	var urls []string
	for _, w := range workers {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		defer listener.Close()
		server, err := web.Start(ctx, web.Options{Listener: listener, Conn: w.Store.Conn, Worker: w, Log: l.Log})
		if err != nil {
			return err
		}
		defer server.Close()
		urls = append(urls, server.URL()+"/v1/targets/"+name+"/intents")
	}
	agents := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: l.Agents}}
	defer agents.CloseIdleConnections()
	return l.run(ctx, func(ctx context.Context, i int, intent []byte) (v verdict, err error) {
		for err == nil && (v.Status == "" || v.Status.Active()) { // if the wait runs out, an agent repeats its intent
			v, err = post(ctx, agents, urls[i%len(urls)], token, intent)
		}
		return v, err
	})
}

func post(ctx context.Context, agents *http.Client, url, token string, intent []byte) (v verdict, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(intent))
	if err != nil {
		return v, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Prefer": {"wait=60"}}
	response, err := agents.Do(request)
	if err != nil {
		return v, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusBadRequest {
		return v, fmt.Errorf("the HTTP API answered %s: %.300s", response.Status, body)
	} else if err == nil {
		err = json.Unmarshal(body, &v)
	}
	return v, err
}
