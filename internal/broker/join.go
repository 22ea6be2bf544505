package broker

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/writeproof/writeproof/internal/clock"
)

const dialTimeout = 5 * time.Second

// Join connects to the embedded server of whichever process holds a data folder. It tries until the context ends.
func Join(ctx context.Context, dir string, o ConnectOptions) (*nats.Conn, error) {
	for {
		nc, err := connectToFolder(ctx, dir, o)
		if err == nil || clock.Sleep(ctx, 50*time.Millisecond) != nil {
			return nc, err
		}
	}
}

// connectToFolder connects to the server of the process that holds a data folder, and later to that of any
// process that takes the folder over. It ignores o.URL.
func connectToFolder(ctx context.Context, dir string, o ConnectOptions) (*nats.Conn, error) {
	address, err := folderURL(dir)
	if err != nil {
		return nil, err
	}
	o.URL = address.Scheme + "://" + address.Host
	o.Login.Token = cmp.Or(address.User.Username(), o.Login.Token)
	dialer := &folderDialer{dir: dir}
	nc, err := connect(ctx, o, nats.SetCustomDialer(dialer), nats.ReconnectHandler(func(nc *nats.Conn) {
		o.Log.Info().Str("nats", nc.ConnectedAddr()).Msg("connected to NATS again")
	}))
	if err != nil {
		return nil, cmp.Or(dialer.failure, err)
	}
	return nc, nil
}

// folderURL is the URL of the server that runs on a data folder now. The files outlive their writer, and
// whoever has its port by then must not be given the token.
func folderURL(dir string) (*url.URL, error) {
	if _, err := os.Stat(URLFile(dir)); errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("%w.\nOnly the account that runs the worker can use its data folder", err)
	}
	if !Served(dir) {
		return nil, fmt.Errorf("no worker is running on the data folder %s.\n"+
			`Start one with "worker run", or name another with --config, --data or --nats`, dir)
	}
	address, err := url.Parse(readNote(dir, natsURLFile))
	if err != nil || address.Host == "" { // the error would quote the token
		return nil, fmt.Errorf("%s holds no URL. Restart the worker, which writes it", URLFile(dir))
	}
	return address, nil
}

// folderDialer dials the address that a data folder names at that moment.
type folderDialer struct {
	dir string
	// failure is the error of the last dial, which the NATS client would report with the wrong address.
	failure error
}

func (d *folderDialer) Dial(network, _ string) (conn net.Conn, err error) {
	defer func() { d.failure = err }()
	address, err := folderURL(d.dir)
	if err != nil {
		return nil, err
	}
	conn, err = net.DialTimeout(network, address.Host, dialTimeout)
	if err != nil {
		return nil, fmt.Errorf("the worker on the data folder %s does not answer: %w", d.dir, err)
	}
	// The holder may be stopping, or in another network, and a server with another store may have the port. Keys
	// would be unknown there, so a repeated write would be made again. The server's greeting has its id.
	reader := bufio.NewReader(conn)
	_ = conn.SetReadDeadline(time.Now().Add(dialTimeout)) // the client sets its own afterwards
	greeting, err := reader.ReadSlice('\n')
	if id := readNote(d.dir, serverIDFile); err != nil || id == "" || !strings.Contains(string(greeting), `"server_id":"`+id+`"`) {
		conn.Close()
		return nil, fmt.Errorf("the server at %s is not the one of the data folder %s. Name yours with --nats", address.Host, d.dir)
	}
	return greetedConn{conn, io.MultiReader(strings.NewReader(string(greeting)), reader)}, nil
}

// greetedConn gives the client the greeting that the dialer has read.
type greetedConn struct {
	net.Conn
	reader io.Reader
}

func (c greetedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
