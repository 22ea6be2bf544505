//go:build linux

package fleet

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/writeproof/writeproof/client"
	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
	"github.com/writeproof/writeproof/test/rig"
)

const (
	// callers is how many writes wait for their verdicts at once.
	callers    = 16
	agentToken = "a-token-for-the-benchmark"
)

// workload is a kind of write.
type workload struct {
	name          string
	writes, bytes int
	profile       sandbox.Profile
	policy        string
}

// BenchmarkInterfaces gives the time and the processor time of a write through each interface, with an embedded server
// that syncs. It counts the binary's processes, and neither the agent nor the target. Run it with -benchtime 1x.
func BenchmarkInterfaces(b *testing.B) {
	workloads := []workload{
		{name: "1KB", writes: 400, bytes: 1000},
		{name: "400KB", writes: 32, bytes: 400_000},
		{name: "lookup", writes: 400, bytes: 1000, profile: sandbox.Profile{Lookup: true}},
		{name: "lock", writes: 400, bytes: 1000, profile: sandbox.Profile{ResourceKey: true}},
		{name: "quota", writes: 400, bytes: 1000, policy: "agents: {writer: {allow: [\"blog.*\"], quota: 100000/h}}\n"},
	}
	interfaces := map[string]func(*trip){
		"nats": (*trip).overNATS, "http": (*trip).overHTTP, "mcp": (*trip).overMCP, "proxy": (*trip).overProxy, "submit": (*trip).overSubmit,
	}
	for _, load := range workloads {
		for _, name := range []string{"nats", "http", "mcp", "proxy", "submit"} {
			b.Run(load.name+"/"+name, func(b *testing.B) { newTrip(b, load).measure(interfaces[name]) })
		}
		if load.profile == (sandbox.Profile{}) && load.policy == "" { // wrap drafts its own profile
			b.Run(load.name+"/wrap", func(b *testing.B) { newTrip(b, load).overWrap() })
		}
	}
}

// trip is one workload on its way through one interface.
type trip struct {
	*rig.Rig
	workload
	b      *testing.B
	text   string
	worker *rig.Worker
	proxy  string
}

func newTrip(b *testing.B, load workload) *trip {
	return &trip{Rig: rig.NewFolder(b), workload: load, b: b, text: strings.Repeat("Some words of a post. ", load.bytes/22)}
}

func (t *trip) measure(through func(*trip)) {
	api := rig.StartSandbox(t.b, sandbox.Behavior{Keys: sandbox.Keys{HonoredFor: time.Hour}})
	t.profile.HonoredFor = time.Hour
	t.proxy = rig.FreeAddress(t.b)
	config := fmt.Sprintf("%saccess: [{name: writer, role: agent, token: %s}]\n%s    proxy: {listen: %q}\n",
		t.policy, agentToken, t.profile.YAML("blog", api.URL), t.proxy)
	t.worker = t.Start(rig.Setup{Config: []string{config}, Args: []string{"--nats-port", "0", "--log-level", "warn"}})

	allocations, garbage := t.metric("go_memstats_mallocs_total"), t.metric("go_memstats_alloc_bytes_total")
	through(t)
	t.b.ReportMetric((t.metric("go_memstats_mallocs_total")-allocations)/float64(t.writes), "worker-allocs")
	t.b.ReportMetric((t.metric("go_memstats_alloc_bytes_total")-garbage)/float64(t.writes)/1000, "worker-KB")
	rig.Equal(t.b, "writes", api.Count(sandbox.Create), t.writes)
}

// timed reports what some work takes for each write, in time and in the processor time of these processes.
func (t *trip) timed(work func() (otherCPU time.Duration), pids ...int) {
	began, before := time.Now(), cpuOf(pids)
	cpu := work()
	cpu += cpuOf(pids) - before
	t.b.ReportMetric(0, "ns/op")
	t.b.ReportMetric(time.Since(began).Seconds()*1000/float64(t.writes), "ms")
	t.b.ReportMetric(cpu.Seconds()*1000/float64(t.writes), "cpu-ms")
}

// each times all writes, made by several callers at once.
func (t *trip) each(write func(i int) error, pids ...int) {
	t.timed(func() time.Duration {
		var writing errgroup.Group
		writing.SetLimit(callers)
		for i := range t.writes {
			writing.Go(func() error { return write(i) })
		}
		t.Check(writing.Wait())
		return 0
	}, pids...)
}

func (t *trip) body(i int) string {
	return fmt.Sprintf(`{"slug":"p%d","title":"A post","markdown":"%s"}`, i, t.text)
}

func (t *trip) intent(i int) string {
	return fmt.Sprintf(`{"key":"p%d","operation":"create_post","body":%s}`, i, t.body(i))
}

func (t *trip) overNATS() {
	nc := rig.Must(nats.Connect(strings.TrimSpace(string(rig.Must(os.ReadFile(t.Dir + "/writeproof-data/nats-url"))))))
	defer nc.Close()
	agent := rig.Must(client.New(nc, "writer"))
	t.each(func(i int) error {
		v, err := agent.SubmitAndWaitRaw(t.b.Context(), "blog", []byte(t.intent(i)))
		if v.Status != wire.Confirmed {
			return fmt.Errorf("got %q: %w", v.Status, err)
		}
		return nil
	}, t.worker.PID())
}

func (t *trip) overHTTP() { t.post(t.worker.URL+"/v1/targets/blog/intents", t.intent, http.StatusOK) }

func (t *trip) overProxy() { t.post("http://"+t.proxy+"/posts", t.body, http.StatusCreated) }

func (t *trip) post(url string, body func(int) string, status int) {
	agent := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}
	defer agent.CloseIdleConnections()
	t.each(func(i int) error {
		request := rig.Must(http.NewRequestWithContext(t.b.Context(), http.MethodPost, url, strings.NewReader(body(i))))
		request.Header = http.Header{"Authorization": {"Bearer " + agentToken}, "Content-Type": {"application/json"}, "Prefer": {"wait=60"}}
		response, err := agent.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if response.StatusCode != status {
			return fmt.Errorf("got %s: %.300s", response.Status, answer)
		}
		return err
	}, t.worker.PID())
}

func (t *trip) overSubmit() {
	var lines strings.Builder
	for i := range t.writes {
		lines.WriteString(t.intent(i) + "\n")
	}
	cmd := t.Command(t.b.Context(), "submit", t.WriteFile("intents.jsonl", lines.String()), "--agent", "writer", "--target", "blog", "--wait")
	t.timed(func() time.Duration {
		t.Check(cmd.Run())
		return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	}, t.worker.PID())
}

func (t *trip) overMCP() {
	t.callTool(t.Command(t.b.Context(), "mcp", "--agent", "writer"), "blog_create_post", func(i int) map[string]any {
		return map[string]any{"key": fmt.Sprint("p", i), "body": map[string]any{"slug": fmt.Sprint("p", i), "title": "A post", "markdown": t.text}}
	}, t.worker.PID())
}

func (t *trip) overWrap() {
	server := rig.NewToolServer(t.b, "notes")
	notes := map[any]any{}
	server.Add("create_note id* text*", nil, func(note map[string]any) any {
		notes[note["id"]] = note
		return map[string]any{"id": note["id"]}
	})
	server.Add("get_note id*", &mcp.ToolAnnotations{ReadOnlyHint: true}, func(query map[string]any) any {
		return cmp.Or[any](notes[query["id"]], os.ErrNotExist)
	})
	t.callTool(t.Command(t.b.Context(), "wrap", "--data", t.b.TempDir(), "--url", server.URL), "create_note", func(i int) map[string]any {
		return map[string]any{"id": fmt.Sprint("p", i), "text": t.text}
	})
	rig.Equal(t.b, "writes", server.Calls("create_note"), t.writes)
}

func (t *trip) callTool(cmd *exec.Cmd, tool string, arguments func(int) map[string]any, pids ...int) {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "host"}, nil).Connect(t.b.Context(), &mcp.CommandTransport{Command: cmd}, nil)
	t.Check(err)
	defer session.Close()
	_, err = session.ListTools(t.b.Context(), nil)
	t.Check(err)
	t.each(func(i int) error {
		result, err := session.CallTool(t.b.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments(i)})
		if err == nil && result.IsError {
			return fmt.Errorf("got %.300s", rig.JSON(result))
		}
		return err
	}, append(pids, cmd.Process.Pid)...)
}

func (t *trip) metric(name string) float64 {
	response, err := http.Get(t.worker.URL + "/metrics")
	t.Check(err)
	defer response.Body.Close()
	value := regexp.MustCompile(`(?m)^` + name + ` (.*)`).FindSubmatch(rig.Must(io.ReadAll(response.Body)))[1]
	return rig.Must(strconv.ParseFloat(string(value), 64))
}

// cpuOf adds up the processor time that processes have used, which Linux gives in hundredths of a second.
func cpuOf(pids []int) (total time.Duration) {
	const userField, systemField = 11, 12 // counted from the end of the command's name
	for _, pid := range pids {
		stat := string(rig.Must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))))
		fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
		total += time.Duration(rig.Must(strconv.Atoi(fields[userField]))+rig.Must(strconv.Atoi(fields[systemField]))) * 10 * time.Millisecond
	}
	return total
}
