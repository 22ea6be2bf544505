package telemetry

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Proxy measures the requests that the proxies answer.
type Proxy struct {
	requests *prometheus.CounterVec
	took     *prometheus.HistogramVec
}

// NewProxy adds the proxies' metrics to a registry.
func NewProxy(registry prometheus.Registerer) *Proxy {
	add := promauto.With(registry)
	return &Proxy{
		requests: add.NewCounterVec(prometheus.CounterOpts{
			Name: "writeproof_proxy_requests_total", Help: "Requests to a proxy, by kind and by the status of the answer, or 499 if the caller left first.",
		}, []string{"target", "kind", "code"}),
		took: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "writeproof_proxy_request_duration_seconds", Help: "Time from a proxied request to the end of its answer.",
			Buckets: []float64{.001, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60},
		}, []string{"target", "kind"}),
	}
}

// Observe counts one answer.
func (p *Proxy) Observe(target, kind string, status int, took time.Duration) {
	p.requests.WithLabelValues(target, kind, strconv.Itoa(status)).Inc()
	p.took.WithLabelValues(target, kind).Observe(took.Seconds())
}
