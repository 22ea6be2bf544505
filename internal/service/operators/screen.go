package operators

import (
	"context"
	"errors"
	"strings"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/fleet"
	"github.com/writeproof/writeproof/internal/service"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// Screen is what a command shows of a write that awaits approval. Its texts hold no secret.
type Screen struct {
	Method string            `json:"method"`
	URL    string            `json:"url"`
	Header map[string]string `json:"header,omitempty"`
	Body   string            `json:"body,omitempty"`
	// Resource is what the target holds now, for an update or a delete. NoResource says why there is none.
	Resource   string `json:"resource,omitempty"`
	NoResource string `json:"no_resource,omitempty"`
	// Diff is how the compared fields of that resource differ from what an update sends.
	Diff []wire.Difference `json:"diff,omitempty"`
	// Unchecked names what the update also sends, and Clears is true if it may remove what it does not send.
	Unchecked []string `json:"unchecked,omitempty"`
	Clears    bool     `json:"clears,omitempty"`
	// Shown is the text of the task.Shown that an approval of this screen carries.
	Shown string `json:"shown"`
}

// ErrNoScreen means that no running worker has the profile that is needed to show a request.
var ErrNoScreen = errors.New("no running worker has the target's profile")

func screenCall(target string) string { return "screen." + target }

// Screen has a worker make the request of a task that awaits approval, and read its resource.
func (s *Service) Screen(ctx context.Context, item service.Item) (Screen, error) {
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout+service.ReadTimeout)
	defer cancel()
	screen, err := service.Call[Screen](ctx, s.store, screenCall(item.Verdict.Target), item.Verdict.Task)
	if errors.Is(err, fleet.ErrNoAnswerer) {
		err = ErrNoScreen
	}
	return screen, err
}

func (s *Service) makeScreen(ctx context.Context, taskID string) (Screen, error) {
	item, err := s.Get(ctx, service.Ref{Task: taskID})
	if err != nil {
		return Screen{}, err
	}
	if item.Verdict.Status != wire.AwaitingApproval {
		return Screen{}, errors.New("the task does not await approval")
	}
	preview, err := s.Preview(item)
	if err != nil {
		return Screen{}, err
	}
	request, err := preview.Request()
	if err != nil {
		return Screen{}, err
	}
	screen := Screen{Method: request.Method, URL: request.URL, Header: request.Header, Body: cutForScreen(request.Body)}
	if preview.Plan.Kind != task.Create {
		remote, err := preview.Read(ctx, "")
		switch {
		case err != nil:
			screen.NoResource = "it could not be read: " + err.Error()
		case remote == nil:
			screen.NoResource = "the target has no such resource"
		default:
			screen.Resource = cutForScreen(preview.Secrets.Redact(string(canon.Append(nil, remote.Value))))
			screen.Diff = remote.Comparison.Diff
			screen.Unchecked = remote.Comparison.Unchecked
			screen.Clears = preview.MayClear()
		}
	}
	screen.Shown = preview.Shown().Text()
	return screen, nil
}

// maxScreenText keeps a screen within one NATS message, however its texts are escaped.
const maxScreenText = 64 << 10

func cutForScreen(text string) string {
	if len(text) <= maxScreenText {
		return text
	}
	return strings.ToValidUTF8(text[:maxScreenText], "") + "… (cut at 64 KiB; the console shows all of it)"
}
