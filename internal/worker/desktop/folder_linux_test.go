package desktop

import (
	"testing"

	"github.com/writeproof/writeproof/test/rig"
)

func TestStoreIsFoundWhenTheHostDidNotPassOnTheStateFolder(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_STATE_HOME", "")
	made := rig.Must(prepareFolder(""))

	t.Setenv("XDG_STATE_HOME", t.TempDir())
	found, _ := Find()
	rig.Equal(t, "the folder", found, made)

	made = rig.Must(prepareFolder(""))
	found, _ = Find()
	rig.Equal(t, "the folder, once there is one under XDG_STATE_HOME", found, made)
}
