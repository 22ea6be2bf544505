package rpc

import (
	"bufio"
	"bytes"
	"io"
)

// MaxMessageBytes bounds one message. It is about the longest string that Node.js can hold, so a host would fail first.
const MaxMessageBytes = 512 << 20

// ReadLines calls take with each line that is not blank, until the input ends. The line is take's to keep.
func ReadLines(in io.Reader, take func(line []byte)) error {
	lines := NewScanner(in)
	for lines.Scan() {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF")))
		if len(line) > 0 {
			take(bytes.Clone(line))
		}
	}
	return lines.Err()
}

// NewScanner reads lines of up to MaxMessageBytes. It searches each byte once, where bufio.ScanLines would
// start again after each read from a pipe, and so take minutes for a large message.
func NewScanner(in io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, MaxMessageBytes)
	searched := 0
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	})
	return lines
}

// OneLine joins the lines of a JSON text. A string cannot hold a line break, so no value changes.
func OneLine(text []byte) []byte {
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF")))
	return bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r"), []byte(" ")), []byte("\n"), []byte(" "))
}
