package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/task/intent"
)

// userFlag is not called --user, which is the login to NATS.
func userFlag(cmd *cobra.Command, user *string, usage string) {
	parsedFlag(cmd, user, "user-id", usage, func(text string) (string, error) { return text, wire.CheckUser(text) })
}

// readIntentsFor is readIntents, and gives each intent the user of --user-id, if there is one.
func readIntentsFor(cmd *cobra.Command, path, user string) ([]entry, error) {
	entries, err := readIntents(cmd, path)
	if err != nil || user == "" {
		return entries, err
	}
	for i, e := range entries {
		in, err := intent.ParseFor(user, e.raw)
		if err != nil {
			return nil, fmt.Errorf("the intent on line %d, with --user-id: %w", e.line, err)
		}
		entries[i].raw = in.Raw
	}
	return entries, nil
}
