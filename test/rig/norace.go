//go:build !race

package rig

// RaceDetector is true if the tests, and so the binary, are built with it.
const RaceDetector = false
