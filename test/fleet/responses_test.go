package fleet

import (
	"testing"
	"time"

	"github.com/writeproof/writeproof/internal/service/agents"
	"github.com/writeproof/writeproof/test/rig"
)

func TestAgentsLoginFetchesOnlyItsOwnResponses(t *testing.T) {
	t.Parallel()
	f := startWithAccounts(t)
	writer := rig.Must(agents.NewAgent(login(f, "writer"), "writer"))
	editor := rig.Must(agents.NewAgent(login(f, "editor"), "editor"))
	call := rig.Must(writer.Call(t.Context(), "blog", []byte(post("mine")), time.Minute))
	f.Expect(call.Verdict, "confirmed/written")
	if call.Response == nil {
		t.Fatalf("there is no response: %v", call.ResponseErr)
	}
	rig.Contains(t, "the response", string(call.Response.Body), call.Verdict.Resource.ID)
	if other := editor.WithResponse(t.Context(), call.Verdict); other.Response != nil || other.ResponseErr != nil {
		t.Errorf("another agent gets %+v", other)
	}
}
