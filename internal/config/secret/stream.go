package secret

import (
	"bytes"
	"encoding/base64"
	"io"
	"strings"
)

const (
	// maxEscapeBytes is about the longest spelling of one byte of a secret.
	maxEscapeBytes = 12
	// minHeld is the shortest start of a secret that is held back. If a single letter were, a stream of events would
	// stall at any word that ends in it. So few bytes give nothing away, and the rest is still masked when it comes.
	minHeld = 4
	// maxReach bounds what a Writer keeps, whatever the secrets.
	maxReach = 256 << 10
)

// Writer redacts a stream of any length in bounded memory. Each mask is as long as what it hides, so that the
// stream's length and offsets stay true. Bytes are passed on at once, unless they may be the start of a secret.
type Writer struct {
	set *Set
	out io.Writer
	// window has the latest bytes as they came. Those before sent have been passed on, and are kept because a
	// secret may have begun in them.
	window []byte
	sent   int
}

// NewWriter returns a Writer, which must be closed at the true end of the stream, and only there.
func (s *Set) NewWriter(out io.Writer) *Writer { return &Writer{set: s, out: out} }

func (w *Writer) Write(p []byte) (int, error) {
	w.window = append(w.window, p...)
	text := string(w.window)
	end, reach := len(text), 0
	for _, v := range w.set.hidden() {
		own := min(len(v.text)*maxEscapeBytes, maxReach)
		from := max(len(text)-own, 0)
		end = min(end, from+v.unfinishedAt(text[from:]), from+v.unfinishedBase64At(text[from:]))
		reach = max(reach, own)
	}
	if err := w.send(text, max(end, w.sent)); err != nil {
		return 0, err
	}
	drop := max(w.sent-reach, 0)
	w.window = append(w.window[:0], w.window[drop:]...)
	w.sent -= drop
	return len(p), nil
}

// Close passes on what was held back.
func (w *Writer) Close() error { return w.send(string(w.window), len(w.window)) }

func (w *Writer) send(text string, end int) error {
	if end == w.sent {
		return nil
	}
	_, err := io.WriteString(w.out, w.set.redact(text, maskOfSameLength)[w.sent:end])
	w.sent = end
	return err
}

// unfinishedAt gives the place in a text from which more bytes could complete the secret, or else the text's length.
func (v *value) unfinishedAt(text string) int {
	for at := range len(text) {
		rest, same := text[at:], 0
		for same < len(rest) && same < len(v.text) && rest[same] == v.text[same] {
			same++
		}
		switch {
		case same == 0 || same == len(v.text):
		case same == len(rest) && same >= min(minHeld, len(v.text)-1):
			return at
		case same < len(rest) && isEscapable(rune(v.text[same])) && strings.IndexByte(`%\&+`, rest[same]) >= 0:
			return at // it may go on in one of many escaped spellings
		}
	}
	return len(text)
}

// unfinishedBase64At is unfinishedAt for the secret inside base64.
func (v *value) unfinishedBase64At(text string) int {
	if len(v.text) < minEncoded {
		return len(text)
	}
	// An escape that is cut short would be taken for wrong digits.
	whole := text
	if cut := strings.LastIndexAny(text, `\%`); cut >= 0 && len(text)-cut < len(`\u002f`) {
		whole = text[:cut]
	}
	var digits []byte
	var places []int
	for at, digit := range digitsOf(whole) {
		digits, places = append(digits, digit), append(places, at.from)
	}
	first := len(text)
	for _, encoded := range v.encodings() {
		// The secret is found only once the group of four digits that holds its last byte is whole.
		for at := max(len(digits)-len(encoded)-4, 0); at <= len(digits)-minHeld; at++ {
			if bytes.HasPrefix(encoded, digits[at:min(len(digits), at+len(encoded))]) {
				first = min(first, places[at])
				break
			}
		}
	}
	return first
}

// encodings gives the digits that depend on the secret alone, for each of the three places in a group at which it can start.
func (v *value) encodings() [3][]byte {
	var all [3][]byte
	for offset := range all {
		text := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), v.text...))
		for _, char := range []byte(text[(offset*8+5)/6 : (offset+len(v.text))*8/6]) {
			all[offset] = append(all[offset], digitOf[char])
		}
	}
	return all
}
