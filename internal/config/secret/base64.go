package secret

import (
	"iter"
	"strings"
)

// A file comes back in base64, and so does a request that a target quotes. Where in a text the base64
// starts is not known, so the whole text is decoded from each of the four places where a group of
// four digits can start. What is not base64 gives noise, in which no secret is found.

// minEncoded is the shortest secret that is searched for in base64. A shorter one occurs in noise by chance.
const minEncoded = 6

const (
	alphabet    = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
	urlAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
)

// digitOf has the value of each digit of both alphabets, and zero for any other byte.
var digitOf = func() (table [256]byte) {
	for i := range byte(len(alphabet)) {
		table[alphabet[i]], table[urlAlphabet[i]] = i, i
	}
	return table
}()

// escapes has the spellings that JSON and URLs give to digits, and to the breaks between lines of base64.
var escapes = [...]struct {
	spelling string
	char     byte
}{
	{`\/`, '/'}, {`\u002f`, '/'}, {`%2f`, '/'}, {`\u002b`, '+'}, {`%2b`, '+'}, {`\n`, '\n'}, {`\r`, '\n'}, {`%0a`, '\n'}, {`%0d`, '\n'},
}

// redactBase64 overwrites secrets in place, with a mask of the same length. So the base64 stays valid,
// and the rest of a file that holds a secret can still be read.
func redactBase64(text string, values []*value) string {
	values = atLeast(minEncoded, values)
	if len(values) == 0 || !hasRunOfDigits(text, len(values[len(values)-1].text)*4/3) {
		return text
	}
	digits := make([]byte, 0, len(text)+3)
	for _, digit := range digitsOf(text) {
		digits = append(digits, digit)
	}
	digits = append(digits, 0, 0, 0) // they complete the last group
	changed := false
	for start := range 4 {
		decoded := pack(digits[start:])
		masked := decoded
		for _, v := range values {
			masked = v.replace(masked, maskOfSameLength)
		}
		if masked != decoded {
			unpack(digits[start:], masked)
			changed = true
		}
	}
	if !changed {
		return text
	}
	return respell(text, digits)
}

// inBase64 marks the bytes that base64 can have in a text, those of its escapes and line breaks included.
var inBase64 = func() (table [256]bool) {
	for _, char := range []byte(alphabet + urlAlphabet + "\\%\r\n") {
		table[char] = true
	}
	return table
}()

// hasRunOfDigits spares most texts and downloads the decoding: they have no base64 as long as a secret.
func hasRunOfDigits(text string, length int) bool {
	// Each place for a run is tried from its end, since a byte that is no digit rules out all runs that cover it.
	for end := length; end <= len(text); {
		start := end
		for start > end-length && inBase64[text[start-1]] {
			start--
		}
		if start == end-length {
			return true
		}
		end = start + length
	}
	return false
}

func maskOfSameLength(found string) string {
	if len(found) < len(Mask) {
		return strings.Repeat("*", len(found))
	}
	return Mask + strings.Repeat("*", len(found)-len(Mask))
}

// span is the place of one digit in a text.
type span struct{ from, to int }

// digitsOf takes each character of a text for a digit, apart from line breaks.
func digitsOf(text string) iter.Seq2[span, byte] {
	return func(yield func(span, byte) bool) {
		for i := 0; i < len(text); {
			char, size := text[i], 1
			if char == '\\' || char == '%' {
				char, size = unescape(text[i:])
			}
			if char != '\n' && char != '\r' && !yield(span{i, i + size}, digitOf[char]) {
				return
			}
			i += size
		}
	}
}

func unescape(text string) (char byte, size int) {
	for _, e := range escapes {
		if len(text) >= len(e.spelling) && strings.EqualFold(text[:len(e.spelling)], e.spelling) {
			return e.char, len(e.spelling)
		}
	}
	return text[0], 1
}

// pack makes three bytes of each four digits.
func pack(digits []byte) string {
	decoded := make([]byte, 0, len(digits)/4*3)
	for d := digits; len(d) >= 4; d = d[4:] {
		decoded = append(decoded, d[0]<<2|d[1]>>4, d[1]<<4|d[2]>>2, d[2]<<6|d[3])
	}
	return string(decoded)
}

// unpack is the reverse of pack.
func unpack(digits []byte, decoded string) {
	for d, b := digits, decoded; b != ""; d, b = d[4:], b[3:] {
		d[0], d[1], d[2], d[3] = b[0]>>2, b[0]&3<<4|b[1]>>4, b[1]&15<<2|b[2]>>6, b[2]&63
	}
}

// respell writes the digits that have changed into the text.
func respell(text string, digits []byte) string {
	var out strings.Builder
	copied, i := 0, 0
	for at, digit := range digitsOf(text) {
		if digits[i] != digit {
			out.WriteString(text[copied:at.from])
			out.WriteByte(alphabet[digits[i]])
			copied = at.to
		}
		i++
	}
	return out.String() + text[copied:]
}
