package proxy

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

func TestProxyFollowsAReloadAndHasMetrics(t *testing.T) {
	t.Parallel()
	f, target := newFixture(rig.New(t), proxyCase{}, "blog")
	config := f.config(target, "")
	w := f.Start(rig.Setup{Args: []string{"--config", f.WriteFile("c.yaml", config)}})
	reload := func(text, outcome string) {
		t.Helper()
		before := strings.Count(w.Log(), outcome)
		f.WriteFile("c.yaml", text)
		w.Signal(syscall.SIGHUP)
		f.Until(outcome, func() bool { return strings.Count(w.Log(), outcome) > before })
	}
	f.call("POST /v1/posts", post).is(201)
	f.call("GET /v1/posts/1", "").is(200)
	f.call("POST /v1/tags", post).is(403)
	f.worker = w
	f.awaitCount("write", 201)
	f.awaitCount("read", 200)
	f.awaitCount("refused", 403)

	// A port that is taken leaves all of the old configuration in force.
	first := strings.TrimPrefix(f.url, "http://")
	reload(strings.NewReplacer(first, f.server.Listener.Addr().String(), f.token, "another-token").Replace(config), "was not reloaded")
	f.call("GET /v1/posts/1", "").is(200)

	// A call that is open at the old port gets its answer.
	gate := f.NewGate()
	f.api.Script(sandbox.Read, gate.Hold)
	open := make(chan int, 1)
	go func() {
		defer close(open)
		if response, err := f.send(t.Context(), "GET /v1/posts/1", ""); err == nil {
			open <- response.StatusCode
			response.Body.Close()
		}
	}()
	gate.Await(1)
	second := rig.FreeAddress(t)
	reload(strings.NewReplacer(first, second, f.token, "another-token", "timeout: "+rig.Timeout.String(), "timeout: 1m").Replace(config), "proxy listens")
	gate.Open()
	rig.Equal(t, "the status of the open call", <-open, 200)
	f.Until("the old port to close", func() bool {
		conn, err := net.Dial("tcp", first)
		return err != nil || conn.Close() != nil
	})
	f.url = "http://" + second
	f.call("GET /v1/posts/1", "").is(401)
	f.call("GET /v1/posts/1", "", "Authorization", "token another-token").is(200)
	w.Stop()
}

func TestWorkerDoesNotStartWithAProxyThatItCannotServe(t *testing.T) {
	t.Parallel()
	f, target := newFixture(rig.NewFolder(t), proxyCase{}, "blog")
	listen := strings.TrimPrefix(f.url, "http://")
	for want, change := range map[string]*strings.Replacer{
		"cannot serve the proxy of blog": strings.NewReplacer(listen, f.server.Listener.Addr().String()),
		// The tokens are checked before the port is opened, so nothing listens off loopback here.
		"the proxy of blog is not on loopback": strings.NewReplacer(listen, "0.0.0.0:0", f.token, "short"),
	} {
		f.ExpectExit(1, want, "run", "--listen", "127.0.0.1:0", "--nats-port", "0", "--config", f.WriteFile("c.yaml", change.Replace(f.config(target, ""))))
	}
}

func TestProxyUsesTheWorkersTLS(t *testing.T) {
	t.Parallel()
	f, target := newFixture(rig.New(t), proxyCase{proxy: "unlisted: send", serve: reply(201, "", "Location", "ORIGIN/v1/a/1")}, "blog")
	lender := httptest.NewTLSServer(http.NotFoundHandler()) // its certificate is for loopback, and its client trusts it
	defer lender.Close()
	certificate := lender.TLS.Certificates[0]
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	files := fmt.Sprintf("tls: {cert_file: %q, key_file: %q}", f.WriteFile("cert.pem", encode("CERTIFICATE", certificate.Certificate[0])),
		f.WriteFile("key.pem", encode("PRIVATE KEY", rig.Must(x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)))))
	f.Launch(rig.Setup{Config: []string{f.config(target, ""), files}}).AwaitLog("ready")

	f.call("GET /v1/a", "").is(400).says("HTTPS")
	transport := lender.Client().Transport.(*http.Transport)
	transport.ForceAttemptHTTP2, transport.TLSClientConfig.NextProtos = true, nil
	f.client, f.url = lender.Client(), strings.Replace(f.url, "http:", "https:", 1)
	f.call("GET /v1/a", "").is(201, "Location", f.url+"/v1/a/1")
	rig.Equal(t, "the protocol", f.call("POST /v1/a", "{}").is(201, "Location", f.url+"/v1/a/1").Proto, "HTTP/2.0")
}

func TestAnyWorkerTakesTheRetryOfACallWhoseWorkerDied(t *testing.T) {
	t.Parallel()
	f, target := newFixture(rig.New(t), proxyCase{operations: findable}, "blog")
	config := f.config(target, "") + "lease: 1s\n"
	first := f.Start(rig.Setup{Config: []string{config}})
	f.api.Script(sandbox.Create, sandbox.HangAfterCommit())
	leave := f.begin("POST /v1/comments", post)
	f.UntilCount("comments", 1, func() int { return len(f.api.Resources(sandbox.Comments)) })
	first.Kill()
	leave()

	second := rig.FreeAddress(t)
	f.Start(rig.Setup{Config: []string{strings.Replace(config, strings.TrimPrefix(f.url, "http://"), second, 1)}})
	f.url = "http://" + second
	f.call("POST /v1/comments", post).is(201, replayed, "true", "Writeproof-Reason", "recovered").says(`"A"`)
	f.expectWrites(1)
}
