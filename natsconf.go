// Package writeproof holds the files of the repository's root that are compiled into the worker.
// Programs that submit intents or follow verdicts want package client.
package writeproof

import _ "embed" // for go:embed

// NATSConfig is nats.conf, the configuration of the embedded server.
//
//go:embed nats.conf
var NATSConfig string
