package target

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/writeproof/writeproof/internal/config/expr"
	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/target/httptarget"
)

// This file turns JSON values into the names and values of a form or a query.

// checkParams refuses a param that is neither a scalar nor, where the request takes one, an array.
func checkParams(about profile.About, spec *profile.Request, params map[string]any) error {
	for _, name := range slices.Sorted(maps.Keys(params)) {
		value := params[name]
		_, isArray := value.([]any)
		if isScalar(value) || isArray && about.TakesArray(spec, name) {
			continue
		}
		return fmt.Errorf("params.%.100s is of type %s, and must be a string or a number", name, expr.TypeOf(value))
	}
	return nil
}

func isScalar(value any) bool {
	_, ok := scalar(value)
	return ok
}

// addQuery adds a scalar or an array of scalars. It leaves null out.
func addQuery(query, name string, value any, arrays profile.Arrays) (string, error) {
	items, isArray := value.([]any)
	if !isArray {
		items = []any{value}
	}
	items = slices.DeleteFunc(slices.Clone(items), func(item any) bool { return item == nil })
	for _, item := range items {
		if !isScalar(item) {
			return "", fmt.Errorf("a query cannot hold a value of type %s", expr.TypeOf(item))
		}
	}
	style := arrays.InQuery(name)
	if !isArray && style != profile.Brackets && style != profile.Indexes {
		style = profile.Repeat // a single value may hold the delimiter, if the caller has joined the items
	}
	var pairs []string
	err := flatten(name, items, style, noFiles, func(name string, item any) error {
		text, _ := scalar(item)
		text = profile.Escape(text)
		if style == profile.Comma { // some servers split before they decode
			text = strings.ReplaceAll(text, "%2C", ",")
		}
		pairs = append(pairs, profile.Escape(name)+"="+text)
		return nil
	})
	return httptarget.JoinQuery(query, strings.Join(pairs, "&")), err
}

// encodeForm sends null as an empty value.
func encodeForm(fields map[string]any, arrays profile.Arrays) (form []byte, err error) {
	add := func(name string, value any) error {
		if len(form) > maxRequestBytes { // stop early, since a long name is repeated for each value below it
			return errRequestTooBig
		} else if len(form) > 0 {
			form = append(form, '&')
		}
		text, _ := scalar(value)
		form = append(form, url.QueryEscape(name)+"="+url.QueryEscape(text)...)
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if err := flatten(name, fields[name], arrays.InForm(name), noFiles, add); err != nil {
			return nil, err
		}
	}
	return form, nil
}

func noFiles(any) bool { return false }

// flatten calls add for each scalar or file in a value. Objects nest as a[b], and arrays are in the given style.
func flatten(name string, value any, style profile.ArrayStyle, isFile func(any) bool, add func(name string, value any) error) error {
	if isFile(value) {
		return add(name, value)
	}
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if err := flatten(name+"["+key+"]", value[key], style, isFile, add); err != nil {
				return err
			}
		}
	case []any:
		if style.Delimiter() != "" && len(value) > 0 {
			text, err := join(value, style)
			if err != nil {
				return fmt.Errorf("%.100q: %w", name, err)
			}
			return add(name, text)
		}
		for i, item := range value {
			if err := flatten(name+itemSuffix(i, item, style, isFile(item)), item, style, isFile, add); err != nil {
				return err
			}
		}
	default:
		return add(name, value)
	}
	return nil
}

// itemSuffix follows an array's name in the name of an item. Objects and arrays always get their index,
// without which nobody could tell where one ends. Files never do, as in a browser's form.
func itemSuffix(index int, item any, style profile.ArrayStyle, isFile bool) string {
	nested := !isFile && item != nil && !isScalar(item)
	switch {
	case nested, style == profile.Indexes && !isFile:
		return "[" + strconv.Itoa(index) + "]"
	case style == profile.Brackets:
		return "[]"
	}
	return ""
}

// join refuses an item that holds the delimiter, which the target would take for two.
func join(items []any, style profile.ArrayStyle) (string, error) {
	texts := make([]string, len(items))
	for i, item := range items {
		text, ok := scalar(item)
		if !ok {
			return "", fmt.Errorf("an item of type %s cannot be joined with a %s", expr.TypeOf(item), style)
		}
		if strings.Contains(text, style.Delimiter()) {
			return "", fmt.Errorf("an item has a %s, which is what separates the items", style)
		}
		texts[i] = text
	}
	return strings.Join(texts, style.Delimiter()), nil
}
