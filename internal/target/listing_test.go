package target

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/internal/strategies"
)

const (
	byContent = post + `, compare: {text: .text, tags: .tags}, lookup: {by: content, path: /posts, matches: ".[]", id: .id, created_at: .at}`
	hello     = `"body": {"text": "Hello", "tags": ["a"]}`
)

func TestLookupByContentComparesEachItem(t *testing.T) {
	list := answer(200, `[{"id": 1, "text": "Hello", "tags": ["a"]}, {"id": 2, "text": "Bye", "tags": ["a"]}, {"id": 3, "text": "Hello"}, {"text": "No id"}]`)
	for _, c := range []struct{ keys, id, want string }{
		{"", "", "[1]"},
		{`, read: {path: "/posts/{id}"}`, "", "[1 3]"},
		{"", "2", "[2]"},
	} {
		f := start(t, "", byContent+c.keys, list)
		if got := outcome(f.bind(hello).Lookup(f.Context(), strategies.Known{ID: c.id})); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestTimeOfCreationIsReadInItsCommonSpellings(t *testing.T) {
	noon := time.Date(2031, 6, 1, 12, 0, 0, 0, time.UTC)
	for at, want := range map[string]time.Time{
		`"2031-06-01T14:00:00+02:00"`: noon, fmt.Sprint(noon.Unix()): noon, fmt.Sprint(noon.UnixMilli()): noon, fmt.Sprintf(`"%d.000"`, noon.Unix()): noon,
		`"2031-06-01"`: {}, `"0001-01-01T00:00:00Z"`: {}, "0": {}, "null": {}, `"soon"`: {}, "1e300": {},
	} {
		f := start(t, "", byContent, answer(200, `[{"id": 1, "text": "Hello", "tags": ["a"], "at": `+at+`}]`, "Date", noon.Format(http.TimeFormat)))
		found := f.bind(hello).Lookup(f.Context(), strategies.Known{})
		if len(found.Items) != 1 || !found.Items[0].CreatedAt.Equal(want) || !found.ServerTime.Equal(noon) {
			t.Errorf("%s gives %+v", at, found)
		}
	}
}

func TestLongListIsReadFromItsLastPage(t *testing.T) {
	const last, size = 900, 5
	f := start(t, "", byContent, func(w http.ResponseWriter, r *http.Request) {
		page, _ := strconv.Atoi(r.URL.Query().Get("page"))
		links := fmt.Sprintf(`<?page=%d>; rel="prev"`, page-1)
		if page < last {
			links += fmt.Sprintf(`, <?page=%d>; rel="next", <?page=%d>; rel="last"`, page+1, last)
		}
		var items []string
		for id := page * size; id < (page+1)*size; id++ {
			items = append(items, fmt.Sprintf(`{"id": %d, "text": "%d", "at": %d}`, id, id, 2e9+id))
		}
		answer(200, "["+strings.Join(items, ",")+"]", "Link", links)(w, r)
	})
	w := f.bind(`"body": {"text": "4497"}`)
	brief := w.Lookup(f.Context(), strategies.Known{Brief: true})
	if outcome(brief) != "[]" || brief.CompleteAfter.Unix() != 2e9+last*size || len(f.requests()) != 2 {
		t.Fatalf("the brief lookup made %d requests, and gives %+v", len(f.requests()), brief)
	}
	if found := w.Lookup(f.Context(), strategies.Known{Since: brief.CompleteAfter}); outcome(found) != "[4497]" || len(f.requests()) != 2+2*3 {
		t.Errorf("after %d requests in all, the lookup gives %s", len(f.requests()), outcome(found))
	}
}
