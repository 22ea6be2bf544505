package quota

import (
	"testing"

	"github.com/writeproof/writeproof/internal/kv/kvtest"
)

// testStore takes the helper methods of this package's tests.
type testStore struct{ *kvtest.Fixture }

func newTestStore(t *testing.T) *testStore { return &testStore{kvtest.Start(t)} }
