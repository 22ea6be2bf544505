package draft

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/getkin/kin-openapi/openapi2"
	"github.com/getkin/kin-openapi/openapi2conv"
	"github.com/getkin/kin-openapi/openapi3"
	"go.yaml.in/yaml/v3"
)

const (
	// MaxDocumentBytes is the size of the largest OpenAPI document, after decompression.
	MaxDocumentBytes = 16 << 20
	// maxDocumentValues and maxDocumentDepth bound what YAML aliases can expand to, and the parser's work.
	maxDocumentValues = 2_000_000
	maxDocumentDepth  = 100
)

// loadDocument reads Swagger 2.0, or OpenAPI 3.0 or 3.1, as JSON or YAML, and gives it as OpenAPI 3.
func loadDocument(r io.Reader) (*openapi3.T, error) {
	data, err := readDocument(r)
	if err != nil {
		return nil, err
	}
	value, err := decodeDocument(data)
	if err != nil {
		return nil, err
	}
	root, _ := value.(map[string]any)
	swagger, version := fmt.Sprint(root["swagger"]), fmt.Sprint(root["openapi"])
	paths, _ := root["paths"].(map[string]any)
	switch {
	case root["swagger"] == nil && root["openapi"] == nil:
		return nil, errors.New(`it is not an OpenAPI document, or it is cut short: it has neither "openapi" nor "swagger" at its top`)
	case swagger != "2.0" && swagger != "2" && version != "3" && !strings.HasPrefix(version, "3.0") && !strings.HasPrefix(version, "3.1"):
		return nil, errors.New("its version is not one of Swagger 2.0, OpenAPI 3.0 and OpenAPI 3.1")
	case len(paths) == 0:
		return nil, errors.New(`it has no "paths". It may be cut short`)
	}
	if err := prepare(root); err != nil {
		return nil, err
	}
	if root["swagger"] != nil {
		markCollectionFormats(root)
	}
	doc, err := parse(root)
	if err != nil {
		return nil, fmt.Errorf("it is not valid OpenAPI: %.500w", err)
	}
	return doc, nil
}

func readDocument(r io.Reader) ([]byte, error) {
	buffered := bufio.NewReader(r)
	r = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		var err error
		if r, err = gzip.NewReader(buffered); err != nil {
			return nil, fmt.Errorf("it cannot be decompressed: %w", err)
		}
	}
	data, err := io.ReadAll(io.LimitReader(r, MaxDocumentBytes+1))
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("it is cut short")
	case err != nil:
		return nil, err
	case len(data) > MaxDocumentBytes:
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", MaxDocumentBytes>>20)
	case len(bytes.TrimSpace(data)) == 0:
		return nil, errors.New("it is empty")
	}
	return data, nil
}

var jsonStart = regexp.MustCompile(`^\s*\{\s*"`)

// decodeDocument gives JSON values, also for YAML.
func decodeDocument(data []byte) (value any, err error) {
	if jsonStart.Match(data) {
		dec := json.NewDecoder(bytes.NewReader(data))
		dec.UseNumber()
		err := dec.Decode(&value)
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			line := 1 + bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n"))
			return nil, fmt.Errorf("it is not valid JSON: line %d: %w", line, syntax)
		} else if err != nil {
			return nil, errors.New("it is cut short: its JSON ends early")
		}
		return value, nil
	}
	var root yaml.Node
	if err := yaml.Unmarshal(data, &root); err != nil {
		return nil, fmt.Errorf("it is neither JSON nor valid YAML, and may be cut short: %s", strings.TrimPrefix(err.Error(), "yaml: "))
	}
	budget := maxDocumentValues
	if value = fromYAML(&root, maxDocumentDepth, &budget); budget < 0 {
		return nil, errTooComplex
	}
	return value, nil
}

var errTooComplex = fmt.Errorf("it has more than %d values, or nests deeper than %d levels", maxDocumentValues, maxDocumentDepth)

// fromYAML keeps keys and dates as text, as JSON would. It stops when the budget of values is spent.
func fromYAML(n *yaml.Node, depth int, budget *int) any {
	if *budget--; depth == 0 || *budget < 0 {
		*budget = -1
		return nil
	}
	switch n.Kind {
	case yaml.DocumentNode:
		return fromYAML(n.Content[0], depth, budget)
	case yaml.AliasNode:
		return fromYAML(n.Alias, depth-1, budget)
	case yaml.SequenceNode:
		items := make([]any, len(n.Content))
		for i, item := range n.Content {
			items[i] = fromYAML(item, depth-1, budget)
		}
		return items
	case yaml.MappingNode:
		object := map[string]any{}
		for i := 0; i+1 < len(n.Content); i += 2 {
			key, value := n.Content[i], fromYAML(n.Content[i+1], depth-1, budget)
			if *budget -= len(key.Value) / 32; key.ShortTag() == "!!merge" {
				merge(object, value)
			} else {
				object[key.Value] = value
			}
		}
		return object
	}
	*budget -= len(n.Value) / 32 // an alias can repeat a long text
	switch tag := n.ShortTag(); {
	case tag == "!!null":
		return nil
	case tag == "!!bool":
		return strings.EqualFold(n.Value, "true")
	case (tag == "!!int" || tag == "!!float") && json.Valid([]byte(n.Value)):
		return json.Number(n.Value)
	}
	return n.Value
}

// merge applies a YAML merge key, whose value is a mapping or a list of them.
func merge(into map[string]any, from any) {
	switch from := from.(type) {
	case []any:
		for _, item := range from {
			merge(into, item)
		}
	case map[string]any:
		for key, value := range from {
			if _, set := into[key]; !set {
				into[key] = value
			}
		}
	}
}

// parse hands a prepared document to the OpenAPI parser, which loads no other file or URL by default.
func parse(root map[string]any) (doc *openapi3.T, err error) {
	defer func() {
		// The converter from Swagger 2.0 assumes a valid document, and panics on some that are not.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	data, err := json.Marshal(root)
	if err != nil {
		return nil, err
	}
	isSwagger := root["swagger"] != nil
	clear(root) // the parser makes a copy of its own, and both would not fit in little memory
	if isSwagger {
		var old openapi2.T
		if err := json.Unmarshal(data, &old); err != nil {
			return nil, err
		}
		return openapi2conv.ToV3(&old)
	}
	if err := json.Unmarshal(data, &doc); err != nil {
		return nil, err
	}
	return doc, openapi3.NewLoader().ResolveRefsIn(doc, nil)
}
