package source

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/writeproof/writeproof/internal/config/secret"
)

const (
	maxValueFileBytes = 64 << 10
	// LongValue is the length from which a variable in a header is taken for a secret, whatever its name.
	LongValue = 16
)

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Value is a text with ${NAME} already replaced, and ${file:PATH} left to be read at each use.
type Value []Part

// Part is a literal, a variable or a file within a Value.
type Part struct {
	text, File string
	// Secret hides the part from all output, and is set whenever it might be one. Credential also leaves
	// it out of digests, and is set only if its name clearly says so.
	Secret, Credential bool
	// userToken is true for ${user_token}, whose text depends on the request.
	userToken bool
}

// Interpolated reads a text that may hold ${NAME} and ${file:PATH}.
func (n Node) Interpolated(inHeader bool) (Value, bool) { return n.interpolated(inHeader, false) }

// InterpolatedForUser is Interpolated for a text that may also hold ${user_token}.
func (n Node) InterpolatedForUser(inHeader bool) (Value, bool) { return n.interpolated(inHeader, true) }

func (n Node) interpolated(inHeader, forUser bool) (v Value, ok bool) {
	rest, _ := n.Text()
	ok = true
	for rest != "" {
		before, after, found := strings.Cut(rest, "${")
		if literal, escaped := strings.CutSuffix(before, "$"); found && escaped {
			v, rest = append(v, Part{text: literal + "${"}), after
			continue
		}
		if before != "" {
			v = append(v, Part{text: before})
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
			v = append(v, Part{File: n.beside(path), Secret: true, Credential: secret.IsCredential(filepath.Base(path))})
		case !closed || !variableName.MatchString(name):
			n.Fail("%s has a ${ that is neither ${NAME} nor ${file:PATH}. For the characters themselves write $${.", SafeKey(n.Key))
			return nil, false
		case name == "user_token" && forUser:
			v = append(v, Part{Secret: true, Credential: true, userToken: true})
		case name == "user_token" && !isSet:
			n.Fail(`${user_token} can stand only in the headers and the basic_auth of a target that has "user_token". Add that, or remove this.`)
			ok = false
		case !isSet:
			n.Fail("the variable %s is not set. Set it in the worker's environment.", name)
			ok = false
		default:
			text = strings.TrimRight(text, "\r\n")
			hidden := secret.Suspected(name) || (inHeader && len(text) >= LongValue)
			v = append(v, Part{text: text, Secret: hidden, Credential: secret.IsCredential(name)})
		}
	}
	return v, ok
}

// beside resolves a relative path against the folder of the node's file.
func (n Node) beside(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(n.file.name), path)
}

// Read returns the text, from the file as it is now if there is one.
func (p Part) Read() (string, error) {
	if p.File == "" {
		return p.text, nil
	}
	data, err := ReadFile(p.File, maxValueFileBytes)
	if err != nil {
		return "", fmt.Errorf("cannot read a ${file:…} value: %w", err)
	}
	text := strings.TrimSpace(strings.TrimPrefix(string(data), "\uFEFF"))
	if text == "" {
		return "", fmt.Errorf("the file %s is empty: put the value in it", p.File)
	}
	return text, nil
}

// HasUserToken reports whether the value holds ${user_token}.
func (v Value) HasUserToken() bool {
	return slices.ContainsFunc(v, func(p Part) bool { return p.userToken })
}

// Resolve gives the value as it is now, and notes its secrets.
func (v Value) Resolve(secrets *secret.Set) (string, error) { return v.ResolveFor(secrets, "") }

// ResolveFor is Resolve with an end user's token, which it leaves to the caller to hide.
func (v Value) ResolveFor(secrets *secret.Set, userToken string) (string, error) {
	var whole strings.Builder
	for _, p := range v {
		if p.userToken {
			whole.WriteString(userToken)
			continue
		}
		text, err := p.Read()
		if err != nil {
			return "", err
		}
		if p.Secret {
			secrets.Add(text)
		}
		whole.WriteString(text)
	}
	return whole.String(), nil
}

// With puts in the content of those files that are given.
func (v Value) With(files map[string]string) Value {
	if len(files) == 0 {
		return v
	}
	v = slices.Clone(v)
	for i, p := range v {
		if text, ok := files[p.File]; ok {
			v[i].text, v[i].File = text, ""
		}
	}
	return v
}

// Loaded puts in the content of every file as it is now, for a value that is read only once.
func (v Value) Loaded() Value {
	v = slices.Clone(v)
	for i, p := range v {
		v[i].text, _ = p.Read() // Resolve has reported any error
		v[i].File = ""
	}
	return v
}

// Masked is the value with its secrets hidden.
func (v Value) Masked() string {
	var whole strings.Builder
	for _, p := range v {
		if p.Secret {
			p.text = secret.Mask
		}
		whole.WriteString(p.text)
	}
	return whole.String()
}

// Fixed reports whether the value uses no file, and so never changes.
func (v Value) Fixed() bool {
	return !slices.ContainsFunc(v, func(p Part) bool { return p.File != "" })
}

// WithoutCredentials is the value as it enters a digest. The content of files is left out too.
func (v Value) WithoutCredentials() string {
	var whole strings.Builder
	for _, p := range v {
		if p.Credential || p.File != "" {
			p.text = secret.Mask
		}
		whole.WriteString(p.text)
	}
	return whole.String()
}

// Expanded is the node's text with its variables and files filled in, once.
func (n Node) Expanded() string {
	v, _ := n.Interpolated(false)
	text, err := v.Resolve(&secret.Set{})
	if err != nil {
		n.Fail("%v.", err)
	}
	return text
}

// FilePath is the node's text as a path. A relative one starts at the folder of the node's file.
func (n Node) FilePath() string { return n.beside(n.Expanded()) }
