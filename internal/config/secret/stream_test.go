package secret

import (
	"encoding/base64"
	"io"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
)

// streamed passes the parts through a Writer, and also gives what had left before it was closed.
func streamed(t *testing.T, s *Set, parts ...string) (all, beforeClose string) {
	t.Helper()
	var out strings.Builder
	w := s.NewWriter(&out)
	for _, part := range parts {
		if _, err := w.Write([]byte(part)); err != nil {
			t.Fatal(err)
		}
	}
	beforeClose = out.String()
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out.String(), beforeClose
}

func TestStreamHidesASecretWhereverItIsSplit(t *testing.T) {
	const value = "k/9fQ2+xWz7Lm0pRt5Yv=Hs3"
	var s Set
	s.Add(value)
	wrapped := base64.StdEncoding.EncodeToString([]byte("a file with " + value + " in it"))
	spellings := []string{value, url.QueryEscape(value), strings.ReplaceAll(value, "/", `\/`), wrapped[:24] + `\n` + wrapped[24:], wrapped[:30] + "\r\n" + wrapped[30:]}
	for offset := range 3 {
		spellings = append(spellings, base64.URLEncoding.EncodeToString([]byte("ab"[:offset]+value+"...")))
	}
	for _, spelling := range spellings {
		text := "before " + spelling + " after"
		whole, _ := streamed(t, &s, text)
		if len(whole) != len(text) || whole == text || !strings.HasPrefix(whole, "before ") || !strings.HasSuffix(whole, " after") {
			t.Fatalf("%q gives %q", text, whole)
		}
		splits := [][]string{strings.Split(text, "")}
		for at := range len(text) {
			splits = append(splits, []string{text[:at], text[at:]})
		}
		for _, parts := range splits {
			got, _ := streamed(t, &s, parts...)
			shown := 0
			for i := range len(whole) {
				if got[i] != whole[i] {
					shown++
				}
			}
			if len(got) != len(text) || shown > minHeld {
				t.Errorf("%q gives %q, want %q", parts, got, whole)
			}
		}
	}
}

func TestStreamHoldsNothingElseBack(t *testing.T) {
	var s Set
	s.Add("token 0123456789abcdef", "0123456789abcdef")
	for _, text := range []string{"first", "data: {\"n\": 0}\n\n", "100%", `\`, "token 0123456789abcdef"} {
		if all, beforeClose := streamed(t, &s, text); beforeClose != all {
			t.Errorf("of %q, only %q was passed on at once", text, beforeClose)
		}
	}
	if all, beforeClose := streamed(t, &s, "it ends in 012345"); all != "it ends in 012345" || beforeClose != "it ends in " {
		t.Errorf("got %q, and then %q", beforeClose, all)
	}
}

func TestStreamKeepsOtherBytesAndLittleMemory(t *testing.T) {
	var s Set
	s.Add("0123456789abcdef")
	random := rand.NewChaCha8([32]byte{1})
	var in, out strings.Builder
	w := s.NewWriter(&out)
	for range 200 {
		part := make([]byte, random.Uint64()%4096)
		_, _ = random.Read(part)
		in.Write(part)
		if _, err := w.Write(part); err != nil || len(w.window) > 1024 {
			t.Fatalf("%d bytes are kept: %v", len(w.window), err)
		}
	}
	if err := w.Close(); err != nil || in.String() != out.String() {
		t.Errorf("%d bytes became %d others: %v", in.Len(), out.Len(), err)
	}
}

func BenchmarkStream(b *testing.B) {
	var s Set
	s.Add("token 0123456789abcdef0123456789abcdef01234567", "0123456789abcdef0123456789abcdef01234567")
	noise := make([]byte, 32<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for name, part := range map[string][]byte{
		"binary": noise,
		"json":   []byte(strings.Repeat(`{"id": 1, "url": "https://git.example.com/api/v1/repos/me/demo/issues/1", "title": "A few words"},`, 330)),
		"base64": []byte(base64.StdEncoding.EncodeToString(noise)),
	} {
		b.Run(name, func(b *testing.B) {
			w := s.NewWriter(io.Discard)
			b.SetBytes(int64(len(part)))
			b.ReportAllocs()
			for b.Loop() {
				_, _ = w.Write(part)
			}
		})
	}
}
