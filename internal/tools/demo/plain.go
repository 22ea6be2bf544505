package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/writeproof/writeproof/internal/clock"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
)

const (
	plainTries   = 4
	plainBackoff = 100 * time.Millisecond
)

// plainClient does what API guides advise. It sends an idempotency key, and If-Match where it has a
// version. It tries again under the same key, with backoff, after a broken connection, a 429 or a
// 5xx. It takes a 2xx for success.
type plainClient struct {
	baseURL, token string
	looksFirst     bool
}

func (c plainClient) write(ctx context.Context, w write) Report {
	// With no connection kept, net/http never repeats a request itself, and the count of tries is true.
	web := &http.Client{Timeout: timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	for try := 1; ; try++ {
		status, err := c.send(ctx, web, w)
		passing := err != nil || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
		if !passing || try == plainTries || clock.Sleep(ctx, plainBackoff<<(try-1)) != nil {
			return plainReport(status, try)
		}
		if c.looksFirst && c.finds(ctx, web, w) {
			return Report{Says: "success (found by looking)", Success: true}
		}
	}
}

func plainReport(status, tries int) Report {
	r := Report{Success: status/100 == 2, HTTPStatus: status}
	switch {
	case r.Success:
		r.Says = fmt.Sprintf("success (%d)", status)
	case status == 0:
		r.Says = "failure (no answer)"
	default:
		r.Says = fmt.Sprintf("failure (%d)", status)
	}
	if tries > 1 {
		r.Says += fmt.Sprintf(", on try %d", tries)
	}
	return r
}

func (c plainClient) send(ctx context.Context, web *http.Client, w write) (status int, err error) {
	method, address := http.MethodPost, c.baseURL+"/"+string(w.collection())
	if w.id != "" {
		method, address = http.MethodPut, address+"/"+url.PathEscape(w.id)
	}
	body, err := json.Marshal(w.body())
	if err != nil {
		return 0, err
	}
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	req.Header.Set("Authorization", "Bearer "+c.token)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set(sandbox.KeyHeader, w.key)
	if w.ifMatch != "" {
		req.Header.Set("If-Match", w.ifMatch)
	}
	res, err := web.Do(req)
	if err != nil {
		return 0, err
	}
	defer res.Body.Close()
	return res.StatusCode, nil
}

func (c plainClient) finds(ctx context.Context, web *http.Client, w write) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.baseURL+"/posts?slug="+url.QueryEscape(w.slug), nil)
	if err != nil {
		return false
	}
	req.Header.Set("Authorization", "Bearer "+c.token)
	res, err := web.Do(req)
	if err != nil {
		return false
	}
	defer res.Body.Close()
	var page struct{ Items []json.RawMessage }
	return json.NewDecoder(res.Body).Decode(&page) == nil && len(page.Items) > 0
}
