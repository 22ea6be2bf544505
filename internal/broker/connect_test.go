package broker

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
)

func sure[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// certificate makes one that is its own authority, for both ends of a loopback connection.
func certificate(t *testing.T) (certFile, keyFile string) {
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	file := func(kind string, der []byte) string {
		return fileWith(t, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return file("CERTIFICATE", sure(x509.CreateCertificate(rand.Reader, template, template, public, private))),
		file("PRIVATE KEY", sure(x509.MarshalPKCS8PrivateKey(private)))
}

// operator makes a server configuration with one account, and the credentials of a user in it.
func operator(t *testing.T) (config, credsFile string) {
	op, system, account, user := sure(nkeys.CreateOperator()), sure(nkeys.CreateAccount()), sure(nkeys.CreateAccount()), sure(nkeys.CreateUser())
	systemClaims, claims := jwt.NewAccountClaims(sure(system.PublicKey())), jwt.NewAccountClaims(sure(account.PublicKey()))
	claims.Limits.DiskStorage = jwt.NoLimit
	config = fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload: {%[2]s: %q, %s: %q}",
		sure(jwt.NewOperatorClaims(sure(op.PublicKey())).Encode(op)),
		systemClaims.Subject, sure(systemClaims.Encode(op)), claims.Subject, sure(claims.Encode(op)))
	token := sure(jwt.NewUserClaims(sure(user.PublicKey())).Encode(account))
	return config, fileWith(t, string(sure(jwt.FormatUserConfig(token, sure(user.Seed())))))
}

func TestEveryLoginWorksAndItsLackIsExplained(t *testing.T) {
	t.Parallel()
	user := sure(nkeys.CreateUser())
	cert, key := certificate(t)
	operatorConfig, creds := operator(t)
	for name, c := range map[string]struct {
		config  string
		login   Login
		without string
	}{
		"password": {`authorization {user: ann, password: "p@ss"}`, Login{User: "ann", Password: "p@ss"}, "refused the login"},
		"token":    {`authorization {token: sesame}`, Login{Token: "sesame"}, "refused the login"},
		"nkey": {
			fmt.Sprintf(`authorization {users: [{nkey: %s}]}`, sure(user.PublicKey())),
			Login{NKey: fileWith(t, string(sure(user.Seed()))+"\r\n")}, "refused the login",
		},
		"creds": {operatorConfig, Login{Creds: creds}, "refused the login"},
		"tls": {
			fmt.Sprintf(`tls {cert_file: %q, key_file: %q, ca_file: %[1]q, verify: true, timeout: 30}`, cert, key),
			Login{Cert: cert, Key: key, CA: cert}, "--tlsca",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := embedWith(t, c.config)
			nc, err := Connect(t.Context(), ConnectOptions{URL: e.URL(), Login: c.login})
			if err != nil {
				t.Fatal(err)
			}
			nc.Close()
			if nc, err = e.Connect(t.Context(), ConnectOptions{Login: c.login}); err != nil {
				t.Fatalf("within the process: %v", err)
			}
			nc.Close()
			_, err = Connect(t.Context(), ConnectOptions{URL: e.URL()})
			wantMessage(t, err, c.without)
		})
	}
}

func TestPasswordInAURLIsNeverPrinted(t *testing.T) {
	t.Parallel()
	address := embedWith(t, `authorization {user: ann, password: right}`).server.Addr().String()
	for _, url := range []string{
		"nats://ann:hunter2@%s", "ann:hunter2@%s", "nats://hunter2@%s", "nats://ann:hunter2%%zz@%s",
		"nats://ann:hunter2/x@%s", "nats://ann:hunter2@x@%s", "nats://ann:hunter2@%s,nats://ann:hunter2@%[1]s",
	} {
		_, err := Connect(t.Context(), ConnectOptions{URL: fmt.Sprintf(url, address)})
		if wantMessage(t, err, address); strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%s: %v", url, err)
		}
	}
}

func TestNothingListeningSaysHowToStartAServer(t *testing.T) {
	t.Parallel()
	// The local end of a connection is a port of ours on which nothing listens.
	held := sure(net.Dial("tcp", embedWith(t, "").server.Addr().String()))
	defer held.Close()
	_, err := Connect(t.Context(), ConnectOptions{URL: held.LocalAddr().String()})
	wantMessage(t, err, "no NATS server answers at "+held.LocalAddr().String(), "worker run")
}

func TestOldServerIsRefusedWithItsVersion(t *testing.T) {
	t.Parallel()
	listener := sure(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, `INFO {"version":"2.9.25","proto":1,"headers":true,"jetstream":true,"max_payload":1048576}`+"\r\n")
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			if lines.Text() == "PING" {
				fmt.Fprint(conn, "PONG\r\n")
			}
		}
	}()
	_, err := Connect(t.Context(), ConnectOptions{URL: listener.Addr().String()})
	wantMessage(t, err, "too old", "2.9.25", "2.12")

	for version, fit := range map[string]bool{"2.11.9": false, "2.12.0": true, "2.14.0-dev": true, "3.0.0": true, "": false} {
		if err := checkVersion(version); (err == nil) != fit {
			t.Errorf("version %q: %v", version, err)
		}
	}
}

func TestLostFirstAnswerOfJetStreamDoesNotFailAStart(t *testing.T) {
	t.Parallel()
	// Without JetStream, the test can answer in its place.
	plain := sure(server.NewServer(&server.Options{Host: "127.0.0.1", Port: RandomPort, NoSigs: true, NoSystemAccount: true}))
	plain.Start()
	defer plain.Shutdown()
	responder := sure(nats.Connect(plain.ClientURL()))
	defer responder.Close()
	requests := 0
	sure(responder.Subscribe("$JS.API.INFO", func(request *nats.Msg) {
		requests++
		if requests > 1 {
			_ = request.Respond([]byte("{}")) // Connect fails without it
		}
	}))
	if err := responder.Flush(); err != nil {
		t.Fatal(err)
	}
	nc, err := Connect(t.Context(), ConnectOptions{URL: plain.ClientURL()})
	if err != nil {
		t.Fatal(err)
	}
	nc.Close()
}

func TestMissingJetStreamIsNamedButStopsNoAgent(t *testing.T) {
	t.Parallel()
	plain := sure(server.NewServer(&server.Options{Host: "127.0.0.1", Port: RandomPort, NoSigs: true}))
	plain.Start()
	defer plain.Shutdown()
	if !plain.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	_, err := Connect(t.Context(), ConnectOptions{URL: plain.ClientURL()})
	wantMessage(t, err, "has no JetStream", "nats.conf")

	o := ConnectOptions{URL: embedWith(t, `accounts {AGENTS {users: [{user: a, password: b}]}}`).URL(), Login: Login{User: "a", Password: "b"}}
	_, err = Connect(t.Context(), o)
	wantMessage(t, err, "no JetStream for this account")

	o.AgentOnly = true
	nc, err := Connect(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	nc.Close()
}
