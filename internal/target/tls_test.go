package target

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/writeproof/writeproof/internal/task"
)

// certificate gives a self-signed certificate and its key in one PEM text.
func certificate(t *testing.T, name string, serial string, life time.Duration) string {
	t.Helper()
	key := ed25519.NewKeyFromSeed([]byte(strings.Repeat(serial, ed25519.SeedSize)))
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{serial}, NotAfter: time.Now().Add(life)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	return pemOf("CERTIFICATE", der) + pemOf("PRIVATE KEY", private)
}

func pemOf(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func TestPrivateAuthorityAndClientCertificate(t *testing.T) {
	t.Parallel()
	var issued, writes atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/token" {
			issuing(&issued)(w, r)
			return
		}
		writes.Add(1)
		answer(201, `{"id": "`+r.TLS.PeerCertificates[0].DNSNames[0]+`"}`)(w, r)
	}))
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	ca, own := filepath.Join(t.TempDir(), "ca.pem"), filepath.Join(t.TempDir(), "own.pem")
	put(t, ca, pemOf("CERTIFICATE", server.Certificate().Raw))
	f := &fixture{T: t}
	if f.configure(server.URL, "", post); f.send("").Class != task.Unsent {
		t.Error("a server of an unknown authority was trusted")
	}

	load := func() task.Guarantees {
		f.configure(server.URL, "tls: {ca_file: "+ca+", cert_file: "+own+", key_file: "+own+"}, oauth2: {client_id: me, token_url: '"+server.URL+"/token'},", post)
		return f.bind("").Plan().Guarantees
	}
	put(t, own, certificate(t, "writer", "1", time.Hour))
	before := load()
	if a := f.send(""); a.ID != "1" {
		t.Errorf("with the first certificate: %+v", a)
	}
	put(t, own, certificate(t, "writer", "2", time.Hour))
	if a := f.send(""); a.ID != "2" || load() != before {
		t.Errorf("with the renewed certificate: %+v, or another digest", a)
	}
	for _, unfit := range []string{certificate(t, "writer", "3", -time.Hour), certificate(t, "other", "4", time.Hour)} {
		put(t, own, unfit)
		if a := f.send(""); a.Class != task.Unsent || writes.Load() != 2 {
			t.Errorf("with an unfit certificate: %+v", a)
		}
	}
	if load() == before {
		t.Error("another subject has the same digest")
	}
}
