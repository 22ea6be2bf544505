package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/worker"
	"github.com/writeproof/writeproof/internal/worker/web"
)

// overProxy makes each write as an SDK would, with no key, at the proxy of one of the workers in turn.
func (l *load) overProxy(ctx context.Context, workers []*worker.Worker, token string) error {
	var urls []string
	for _, w := range workers {
		proxies := web.NewProxies(l.Log)
		defer proxies.Close()
		if err := proxies.Listen(w.Config()); err != nil {
			return err
		}
		if err := proxies.Start(w); err != nil {
			return err
		}
		urls = append(urls, fmt.Sprintf("http://%s/posts", proxies.Address(name)))
	}
	agents := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: l.Agents}}
	defer agents.CloseIdleConnections()
	return l.run(ctx, func(ctx context.Context, i int, _ []byte) (verdict, error) {
		for {
			v, status, err := call(ctx, agents, urls[i%len(urls)], token, l.body(i))
			if err != nil || status < http.StatusInternalServerError && !v.Status.Active() { // an SDK tries again after a 5xx
				v.Key = strconv.Itoa(i)
				return v, err
			}
		}
	})
}

// call gives what the answer says of its task, and its HTTP status.
func call(ctx context.Context, agents *http.Client, url, token, body string) (verdict, int, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return verdict{}, 0, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	response, err := agents.Do(request)
	if err != nil {
		return verdict{}, 0, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return verdict{}, 0, err
	}
	v := verdict{Status: wire.Status(response.Header.Get("Writeproof-Status")), Content: wire.Content(response.Header.Get("Writeproof-Content"))}
	if v.Status == "" {
		return v, 0, fmt.Errorf("the proxy answered %s: %.300s", response.Status, answer)
	}
	var post struct{ ID json.Number }
	_ = json.Unmarshal(answer, &post) // without its id, a write does not count as verified
	v.Resource.ID = post.ID.String()
	return v, response.StatusCode, nil
}
