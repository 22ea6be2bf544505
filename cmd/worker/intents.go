package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/writeproof/writeproof/internal/task/intent"
)

// maxFileBytes bounds a file of intents, which is held whole so that all are checked before any is published.
const maxFileBytes = 256 << 20

// entry is a valid intent of a file.
type entry struct {
	line int
	key  string
	raw  []byte
}

// readIntents reads the file at path, or standard input for "-".
func readIntents(cmd *cobra.Command, path string) ([]entry, error) {
	name, source := "standard input", cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		name, source = path, file
	}
	var data []byte
	read := make(chan error, 1)
	go func() { // a read from a terminal or a pipe outlasts Ctrl-C
		var err error
		// Without a byte order mark the bytes stay as they are, so that broken UTF-8 is refused, not replaced.
		data, err = io.ReadAll(io.LimitReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
		read <- err
	}()
	select {
	case <-cmd.Context().Done():
		return nil, fmt.Errorf("interrupted while reading %s", name)
	case err := <-read:
		if err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", name, err)
		}
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB: split it", name, maxFileBytes>>20)
	}
	return splitIntents(name, data)
}

// splitIntents takes intents, and arrays of them, one after another in any layout. It fails unless
// all are valid, and names the bad ones by their lines.
func splitIntents(name string, data []byte) ([]entry, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, fmt.Errorf(`%s is empty. An intent looks like {"key": "launch-post", "operation": "create_post", "body": {}}`, name)
	}
	// Repeated names and broken UTF-8 are left for intent.Parse, after which the next intent can still be read.
	dec := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	lines := lineCounter{data: data}
	var entries []entry
	var faults []string
	for {
		start := len(data) - len(bytes.TrimLeft(data[dec.InputOffset():], ", \t\r\n"))
		line := lines.at(start)
		var value jsontext.Value
		var err error
		if kind := dec.PeekKind(); kind == ']' || kind == '[' && dec.StackDepth() == 0 {
			_, err = dec.ReadToken()
		} else {
			value, err = dec.ReadValue()
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			faults = append(faults, fmt.Sprintf("%s, line %d: %s", name, line, syntaxFault(err, line, &lines)))
			break
		}
		if value == nil { // an array's bracket
			continue
		}
		raw := data[start:dec.InputOffset()]
		if in, err := intent.Parse(raw); err != nil {
			faults = append(faults, fmt.Sprintf("%s, line %d: %v", name, line, err))
		} else {
			entries = append(entries, entry{line: line, key: in.Key, raw: raw})
		}
	}
	if len(faults) > 0 {
		return nil, errors.New(someOf(faults))
	}
	return entries, nil
}

// syntaxFault also says where the fault showed, which for a missing brace is in the next intent.
func syntaxFault(err error, line int, lines *lineCounter) string {
	bad, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok || errors.Is(err, io.ErrUnexpectedEOF) {
		return "not valid JSON: the file ends before a quote, brace or bracket is closed"
	}
	if showed := lines.at(int(bad.ByteOffset)); showed > line {
		return fmt.Sprintf("not valid JSON: %v, on line %d", bad.Err, showed)
	}
	return fmt.Sprintf("not valid JSON: %v", bad.Err)
}

// lineCounter turns offsets, given in rising order, into line numbers.
type lineCounter struct {
	data           []byte
	offset, breaks int
}

func (c *lineCounter) at(offset int) int {
	offset = min(offset, len(c.data))
	if offset > c.offset {
		c.breaks += bytes.Count(c.data[c.offset:offset], []byte("\n"))
		c.offset = offset
	}
	return c.breaks + 1
}
