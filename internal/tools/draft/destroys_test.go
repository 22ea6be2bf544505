package draft

import (
	"strings"
	"testing"
)

func TestNameSaysThatItDestroys(t *testing.T) {
	for name := range strings.FieldsSeq("drop_table deleteRepo repoDelete cache-purge DROP_TABLE DBDrop ec2Kill bulkdelete files.remove fs/rm shred_file purgeexpired deletedocument FLUSHALL") {
		if !saysDestroy(name) {
			t.Errorf("%s destroys", name)
		}
	}
	for name := range strings.FieldsSeq("add_row create_droplet swipe restore_deleted_file undelete_file list_uninstalled set_dropdown deliver format_text") {
		if saysDestroy(name) {
			t.Errorf("%s does not destroy", name)
		}
	}
}
