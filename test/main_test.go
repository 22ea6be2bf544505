// Package test checks the real binary from the outside, and believes the target's ledger over the
// worker's word.
package test

import (
	"testing"

	"github.com/writeproof/writeproof/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
