package agents

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/writeproof/writeproof/client/wire"
)

var (
	// quotedKey matches an RFC 9651 string, except that it allows any characters.
	quotedKey = regexp.MustCompile(`^"((?:[^"\\]|\\["\\])*)"$`)
	unescape  = strings.NewReplacer(`\"`, `"`, `\\`, `\`)
)

// KeyInHeader returns the Idempotency-Key of an HTTP request, or "".
func KeyInHeader(header http.Header) (string, error) {
	values := header.Values("Idempotency-Key")
	if len(values) == 0 {
		return "", nil
	}
	key := values[0]
	if m := quotedKey.FindStringSubmatch(key); m != nil {
		key = unescape.Replace(m[1])
	} else if strings.HasPrefix(key, `"`) {
		return "", errors.New(`Idempotency-Key opens with a quote and is not one quoted string: close it, and write \" and \\ within it`)
	}
	if len(values) > 1 || key == "" || len(key) > wire.MaxKeyBytes || !utf8.ValidString(key) {
		return "", fmt.Errorf("Idempotency-Key must be given once, as 1 to %d bytes of UTF-8", wire.MaxKeyBytes)
	}
	return key, nil
}
