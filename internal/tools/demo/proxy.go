package demo

import (
	"context"
	"fmt"
	"strings"

	"github.com/writeproof/writeproof/internal/worker/web"
)

// proxySuffix ends the name of the target and the agent that a case has for the proxy.
const proxySuffix = "-proxy"

func (d *Demo) startProxies() error {
	d.proxies = web.NewProxies(d.log)
	d.undo = append(d.undo, d.proxies.Close)
	if err := d.proxies.Listen(d.worker.Config()); err != nil {
		return err
	}
	return d.proxies.Start(d.worker)
}

// proxiedClient is the plain client with the two changes that the proxy asks for: its address and its key.
func (d *Demo) proxiedClient(st setup) plainClient {
	return plainClient{baseURL: fmt.Sprint("http://", d.proxies.Address(st.name+proxySuffix)), token: st.token, looksFirst: st.looksFirst}
}

func (st setup) playProxied(ctx context.Context, client plainClient) *Outcome {
	outcome := st.play(ctx, st.proxied.API, client.write)
	return &outcome
}

// proxyText shows the cases that the plain client has also played through the proxy.
func (r Result) proxyText(s Style) string {
	var out strings.Builder
	fmt.Fprintf(&out, "\n%s The same plain client, with only its address and its key changed.\n", s.paint(bold, "Through the proxy."))
	out.WriteString(s.row("", cell{bold, "WITHOUT THE PROXY"}, cell{bold, "WITH IT"}))
	for i, c := range r.Cases {
		if c.Proxy == nil {
			continue
		}
		out.WriteString(s.paint(bold, fmt.Sprintf("%2d  %s.", i+1, c.Title)) + "\n")
		out.WriteString(s.row("agent is told", c.Plain.told(), c.Proxy.told()))
		out.WriteString(s.row("API holds", c.Plain.held(), c.Proxy.held()))
	}
	return out.String()
}
