package main

import "github.com/writeproof/writeproof/internal/config/duration"

// parseSettlesIn gives the duration as a profile spells it.
func parseSettlesIn(text string) (string, error) {
	d, err := duration.Parse(text)
	return duration.Format(d), err
}

// withSettlesIn adds settles_in to the one target of a configuration that "init" writes.
func withSettlesIn(text []byte, settlesIn string) ([]byte, error) {
	target, err := findOnlyTarget(text)
	if err != nil {
		return nil, err
	}
	const comment = "  # GUARANTEE: this long after a request's timeout, its write shows or never will"
	return target.withSetting(text, "settles_in: "+settlesIn+comment), nil
}
