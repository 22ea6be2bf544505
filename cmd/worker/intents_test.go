package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
)

const (
	intentA = `{"key": "a", "operation": "op", "body": {"n": 9007199254740993, "t": "é <&>"}}`
	intentB = "{\n  \"key\": \"b\",\n  \"operation\": \"op\"\n}"
)

func readText(t *testing.T, text string) ([]entry, error) {
	cmd := new(cobra.Command)
	cmd.SetContext(t.Context())
	cmd.SetIn(strings.NewReader(text))
	return readIntents(cmd, "-")
}

func TestEveryLayoutGivesEachIntentsOwnBytes(t *testing.T) {
	t.Parallel()
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(intentA + "\r\n" + intentB)
	for name, text := range map[string]string{
		"one after another":    intentA + "\n" + intentB + "\n",
		"nothing between":      intentA + intentB,
		"array":                "[\n  " + intentA + ",\n  " + intentB + "\n]\n",
		"two arrays":           "[" + intentA + "]\n[" + intentB + "]",
		"CRLF and blank lines": "\r\n" + intentA + " \r\n\r\n\t" + intentB + "\r\n\r\n",
		"byte order mark":      "\uFEFF" + intentA + "\n" + intentB,
		"UTF-16":               utf16,
	} {
		entries, err := readText(t, text)
		if err != nil || len(entries) != 2 || string(entries[0].raw) != intentA || string(entries[1].raw) != intentB {
			t.Errorf("%s: got %v, %v", name, entries, err)
		}
	}
}

func TestBadIntentIsNamedByItsLine(t *testing.T) {
	t.Parallel()
	good := intentA + "\r\n\r\n"
	for text, want := range map[string]string{
		good + `{"key": "c", "operation": "op", "if_macth": "1"}`: `line 3: unknown field "if_macth"`,
		good + `{"key": "c", "key": "d", "operation": "op"}`:      `line 3: the field "key" is repeated`,
		good + `{"key": "c"` + "\n" + good:                        "line 3: not valid JSON",
		good + `{"key": "c`:                                       "line 3: not valid JSON: the file ends",
		good + "{\"key\": \"caf\xe9\", \"operation\": \"op\"}":    "UTF-8",
		good + "# a comment\n":                                    "line 3: not valid JSON",
		good + "42\n" + good + "null":                             "line 6: an intent is one JSON object",
		"[\n" + intentA + ",\n{}\n]":                              `line 3: "key" is missing`,
		"[\n" + intentA + ",\n]":                                  "not valid JSON",
		"[\n" + intentA + "\n":                                    "the file ends",
		"[[" + intentA + "]]":                                     "line 1: an intent is one JSON object",
		intentA + "]":                                             "not valid JSON",
		"\r\n\t":                                                  "is empty",
		good + `{"key": "` + strings.Repeat("k", 600_000) + `"}`:  "line 3: the intent has 600011 bytes",
	} {
		if entries, err := readText(t, text); entries != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.200q: got %d intents and %v, want %q", text, len(entries), err, want)
		}
	}
}
