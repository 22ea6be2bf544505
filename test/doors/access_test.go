package doors_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

func TestEveryRouteNeedsAToken(t *testing.T) {
	s := newScene(t)
	for _, path := range []string{blogIntents, "/v1/tasks/x", "/v1/tasks", "/v1/operations", "/v1/verdicts", "/v1/nothing", "/openapi.json", "/mcp"} {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			for _, header := range []string{"Accept: */*", "Authorization: Bearer ", "Authorization: Bearer writer", "Authorization: Basic writer-token"} {
				s.do("", method, path, post("k", "Hello"), header).problem(http.StatusUnauthorized, "unauthorized", "Bearer")
			}
		}
	}
	s.wantWrites(0)
}

func TestAgentReadsOnlyItsOwnTasks(t *testing.T) {
	s := newScene(t)
	v := s.submit(post("k", "Hello"), waitLong).verdict(http.StatusOK)
	refused := s.Agent("writer", "blog").Submit(`{"key": "bad", "typo": 1}`)
	absent := s.get("other", "/v1/tasks/"+strings.Repeat("0", 32)+"-1")
	for _, path := range []string{v.Task, refused.Task, v.Task + "?fingerprint=" + v.Fingerprint, v.Task + "?fingerprint=x"} {
		if a := s.get("other", "/v1/tasks/"+path); a.status != http.StatusNotFound || string(a.body) != string(absent.body) {
			t.Errorf("%s tells another agent %d %s", path, a.status, a.body)
		}
		for _, member := range []string{"writer", "vera", "rita"} {
			s.get(member, "/v1/tasks/"+path).verdict(http.StatusOK)
		}
	}
	s.get("other", "/v1/tasks?key=k").problem(http.StatusNotFound, "not_found", "")
	s.get("other", "/v1/tasks?key=k&agent=writer").problem(http.StatusForbidden, "forbidden", "own")
	s.get("other", "/v1/verdicts?agent=writer").problem(http.StatusForbidden, "forbidden", "own")
	s.get("other", "/v1/verdicts?agent=*").problem(http.StatusBadRequest, "bad_request", "name")
	s.get("vera", "/v1/tasks?key=k&agent=writer").verdict(http.StatusOK)
	if r := s.mcpOverHTTP("other").call("write_status", `{"key": "k"}`); !r.IsError || r.StructuredContent != nil {
		t.Errorf("write_status tells another agent %s", r.sentence())
	}
	if own := s.do("other", http.MethodPost, blogIntents, post("k", "Mine"), waitLong).verdict(http.StatusOK); own.Task == v.Task || own.Agent != "other" {
		t.Errorf("another agent's key k gives %+v", own)
	}
}

func TestAgentMakesNoDecisionAndOnlyAgentsWrite(t *testing.T) {
	s := newScene(t)
	v := s.submit(`{"key": "k", "operation": "announce", "body": {"title": "Hello"}, "approval": false}`, waitLong).verdict(http.StatusOK)
	want(t, v, wire.AwaitingApproval, wire.ApprovalRequired)
	for _, action := range []string{"", "/approve", "/decline", "/resolve", "/replay", "/decisions"} {
		if a := s.do("writer", http.MethodPost, "/v1/tasks/"+v.Task+action, `{"action": "approve"}`); a.status != http.StatusNotFound && a.status != http.StatusMethodNotAllowed {
			t.Errorf("POST %s gives %d", action, a.status)
		}
	}
	approval := fmt.Sprintf("action=approve&revision=%d", v.Revision)
	if a := s.do("writer", http.MethodPost, "/tasks/"+v.Task+"/decision", approval, "Content-Type: application/x-www-form-urlencoded"); a.status != http.StatusForbidden {
		t.Errorf("the console answers an agent's approval with %d", a.status)
	}
	for _, member := range []string{"vera", "rita"} {
		s.do(member, http.MethodPost, blogIntents, post("k", "Hello")).problem(http.StatusForbidden, "forbidden", "agent")
		s.do(member, http.MethodPost, "/mcp", "{}").problem(http.StatusForbidden, "forbidden", "agent")
	}
	if now := s.get("writer", "/v1/tasks/"+v.Task).verdict(http.StatusOK); now.Revision != v.Revision {
		t.Errorf("the task has changed: %+v", now)
	}
	s.wantWrites(0)
}

func TestTLS(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil) // for its certificate, which is good for loopback
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	check(t, err)
	r := rig.New(t)
	certFile := r.WriteFile("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})))
	keyFile := r.WriteFile("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	s := &scene{Rig: r, t: t, worker: r.Launch(rig.Setup{Config: []string{access + "tls: {cert_file: " + certFile + ", key_file: " + keyFile + "}"}})}

	secure := s.request("writer", http.MethodGet, "/v1/operations", "")
	secure.URL.Scheme = "https"
	r.Until("an answer over TLS", func() bool {
		response, err := donor.Client().Do(secure)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK && response.TLS.Version >= tls.VersionTLS12
	})
	if s.worker.Ready() {
		t.Error("it also answers without TLS")
	}
}
