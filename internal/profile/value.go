package profile

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	maxValueFileBytes = 64 << 10
	// longValue is the length from which a variable in a header is taken for a secret, whatever its name.
	longValue = 16
)

var (
	credentialName = regexp.MustCompile(`(?i)auth|token|key|secret|cookie|password|signature`)
	variableName   = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

// value is a text with ${NAME} already replaced, and ${file:PATH} left to be read at each use.
type value []part

type part struct {
	text, file string
	secret     bool
}

func (n node) value(inHeader bool) (v value, ok bool) {
	rest, _ := n.text()
	ok = true
	for rest != "" {
		before, after, found := strings.Cut(rest, "${")
		if literal, escaped := strings.CutSuffix(before, "$"); found && escaped {
			v, rest = append(v, part{text: literal + "${"}), after
			continue
		}
		if before != "" {
			v = append(v, part{text: before})
		}
		if !found {
			break
		}
		name, after, closed := strings.Cut(after, "}")
		rest = after
		path, isFile := strings.CutPrefix(name, "file:")
		text, isSet := os.LookupEnv(name)
		switch {
		case closed && isFile && path != "":
			if !filepath.IsAbs(path) {
				path = filepath.Join(filepath.Dir(n.file.name), path)
			}
			v = append(v, part{file: path, secret: true})
		case !closed || !variableName.MatchString(name):
			n.fail("%s has a ${ that is neither ${NAME} nor ${file:PATH}. For the characters themselves write $${.", shown(n.key))
			return nil, false
		case !isSet:
			n.fail("the variable %s is not set. Set it in the worker's environment.", name)
			ok = false
		default:
			text = strings.TrimRight(text, "\r\n")
			v = append(v, part{text: text, secret: credentialName.MatchString(name) || (inHeader && len(text) >= longValue)})
		}
	}
	return v, ok
}

func (p part) read() (string, error) {
	if p.file == "" {
		return p.text, nil
	}
	data, err := readFile(p.file, maxValueFileBytes)
	if err != nil {
		return "", fmt.Errorf("cannot read a ${file:…} value: %w", err)
	}
	text := strings.TrimSpace(strings.TrimPrefix(string(data), "\uFEFF"))
	if text == "" {
		return "", fmt.Errorf("the file %s is empty: put the value in it", p.file)
	}
	return text, nil
}

// resolve gives the value as it is now, and notes its secrets.
func (v value) resolve(secrets *Secrets) (string, error) {
	var whole strings.Builder
	for _, p := range v {
		text, err := p.read()
		if err != nil {
			return "", err
		}
		if p.secret {
			secrets.add(text)
		}
		whole.WriteString(text)
	}
	return whole.String(), nil
}

func (v value) masked() string {
	var whole strings.Builder
	for _, p := range v {
		if p.secret {
			p.text = Mask
		}
		whole.WriteString(p.text)
	}
	return whole.String()
}

func (v value) fixed() bool {
	return !slices.ContainsFunc(v, func(p part) bool { return p.file != "" })
}
