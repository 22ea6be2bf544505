//go:build services

package services

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/test/rig"
)

// agentToken is what an SDK has in place of the service's key.
const agentToken = "the-token-of-an-agent"

var baseURLLine = regexp.MustCompile(`(?m)^    base_url: .*\n`)

// withProxyAt is an edit that gives a profile's target a proxy, and lets agentToken use it.
func withProxyAt(address string) func(config string) string {
	return func(config string) string {
		access := fmt.Sprintf("access: [{name: writer, role: agent, token: %s}]\n", agentToken)
		return access + baseURLLine.ReplaceAllString(config, fmt.Sprintf("${0}    proxy: {listen: %q}\n", address))
	}
}

// sdkFolder has the programs that use vendors' SDKs.
func sdkFolder(t testing.TB) string {
	t.Helper()
	return filepath.Dir(installed(t, filepath.Join(rig.Root(), "test/services/sdks/dist")))
}

// startSDK starts one of the programs in sdkFolder. The function that it returns waits for it, and gives what it printed.
func startSDK[T any](t testing.TB, program string, input any, args ...string) func() T {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	t.Cleanup(cancel)
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "node", append([]string{"dist/" + program + ".js"}, args...)...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = sdkFolder(t), strings.NewReader(rig.JSON(input)), &stdout, &stderr
	rig.Check(t, cmd.Start())
	return func() T {
		t.Helper()
		if err := cmd.Wait(); err != nil {
			t.Fatalf("%s: %v\n%s", program, err, &stderr)
		}
		return rig.Decode[T](t, stdout.Bytes())
	}
}

// caller sends requests to a worker's proxy, in the form that a vendor's SDK gives them.
type caller struct {
	t   *testing.T
	url string
	// hit is what happens to the first send of each write.
	hit fault
}

// throughProxy runs a test twice: as it is, and with the answer to the first send of each write lost.
func throughProxy(t *testing.T, s service, test func(*testing.T, caller)) {
	t.Helper()
	for _, hit := range []fault{noFault, lostAnswer} {
		t.Run("an SDK's requests are written once/"+string(hit), func(t *testing.T) {
			t.Parallel()
			address := rig.FreeAddress(t)
			f := newFixture(t, s, once(hit), withProxyAt(address))
			f.proxy.spareReads() // a read that passes through is the SDK's to repeat
			test(t, caller{t, "http://" + address, hit})
		})
	}
}

// send gives the answer's status and headers, and its body if that is an object.
func (c caller) send(method, path string, body any) (*http.Response, object) {
	c.t.Helper()
	var sent io.Reader
	if body != nil {
		sent = strings.NewReader(rig.JSON(body))
	}
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, sent)
	rig.Check(c.t, err)
	request.Header.Set("Authorization", "Bearer "+agentToken)
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := (&http.Client{Transport: direct, Timeout: rig.Patience}).Do(request)
	rig.Check(c.t, err)
	defer response.Body.Close()
	var answer object
	_ = json.NewDecoder(response.Body).Decode(&answer) // it may be empty, or a list
	return response, answer
}

// gets sends a request that must be answered with a status.
func (c caller) gets(status int, method, path string, body any) object {
	c.t.Helper()
	response, answer := c.send(method, path, body) //nolint:bodyclose // send has closed it
	if response.StatusCode != status {
		c.t.Fatalf("%s %s: got %d, want %d: %s", method, path, response.StatusCode, status, rig.JSON(answer))
	}
	return answer
}

// writes sends a request that must succeed and be read back, unless the target answers that it has begun a job.
func (c caller) writes(method, path string, body any) object {
	c.t.Helper()
	response, answer := c.send(method, path, body) //nolint:bodyclose // send has closed it
	status, content := response.Header.Get("Writeproof-Status"), response.Header.Get("Writeproof-Content")
	verified := status == "confirmed" && (content == "match" || method == http.MethodDelete)
	if response.StatusCode/100 != 2 || !verified && response.StatusCode != http.StatusAccepted {
		c.t.Fatalf("%s %s: got %d, %s with content %s: %s", method, path, response.StatusCode, status, content, rig.JSON(answer))
	}
	return answer
}
