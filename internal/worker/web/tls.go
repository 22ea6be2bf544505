package web

import (
	"crypto/tls"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/writeproof/writeproof/internal/worker"
)

// renewAfter is how long a certificate is used before its files are read again.
const renewAfter = time.Second

// tlsConfig is nil when TLS is off. Its certificate follows the files, and stays as it was while
// they cannot be used, as they cannot halfway through a renewal.
func tlsConfig(w *worker.Worker, log zerolog.Logger) (*tls.Config, error) {
	files := w.Config().TLS
	if files == nil {
		return nil, nil
	}
	certificate, err := files.Certificate()
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	readAt := time.Now()
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if files := w.Config().TLS; files != nil && time.Since(readAt) > renewAfter {
			readAt = time.Now()
			if renewed, err := files.Certificate(); err == nil {
				certificate = renewed
			} else {
				log.Warn().Err(err).Msg("keeping the certificate in use")
			}
		}
		return certificate, nil
	}}, nil
}
