package expr

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/itchyny/gojq"

	"github.com/writeproof/writeproof/internal/task/canon"
)

// Most MCP servers do not say what their tools return. These functions read such a result by the conventions that
// servers share. Each takes a noun, which is what the resource is called, and gives no output where it cannot tell.
var untypedFunctions = []gojq.CompilerOption{
	gojq.WithIterFunction("member", 2, 2, func(input any, args []any) gojq.Iter {
		return gojq.NewIter(memberOf(resourceIn(input, squash(args[0])), squash(args[1]))...)
	}),
	gojq.WithIterFunction("member_or_text", 3, 3, func(input any, args []any) gojq.Iter {
		return gojq.NewIter(memberOrText(input, squash(args[0]), squash(args[1]), args[2])...)
	}),
	gojq.WithIterFunction("items", 2, 2, func(input any, args []any) gojq.Iter {
		names, _ := args[1].([]any)
		items, err := itemsIn(input, squash(args[0]), names)
		if err != nil {
			return gojq.NewIter(err)
		}
		return gojq.NewIter(items...)
	}),
	gojq.WithFunction("says_missing", 1, 1, func(input any, args []any) any { return saysMissing(input, squash(args[0])) }),
}

const (
	// maxEnvelopes bounds how deep a resource is looked for.
	maxEnvelopes = 4
	maxTextDepth = 200
)

var envelopeNames = []string{"data", "result", "item", "record"}

// squash makes task_id, taskId and Task-ID the same.
func squash(name any) string {
	text, _ := name.(string)
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, text)
}

// memberOf gives the value of the one member with a name, however that is spelled.
func memberOf(value any, name string) (found []any) {
	object, _ := value.(map[string]any)
	for key, member := range object {
		if squash(key) == name {
			found = append(found, member)
		}
	}
	if len(found) > 1 {
		return nil
	}
	return found
}

// unwrapText undoes what SDKs do to a tool that returns a string: they give {"result": "…"} or {"content": "…"}.
// As with a result that is plain text, the text is parsed if it is JSON.
func unwrapText(value any) (inner any, text string) {
	object, _ := value.(map[string]any)
	if len(object) != 1 {
		return value, ""
	}
	for _, name := range []string{"result", "content"} {
		if text, ok := object[name].(string); ok {
			return parsedOrText(text), text
		}
	}
	return value, ""
}

func parsedOrText(text string) any {
	parsed, err := canon.ParseLenient([]byte(text), maxTextDepth)
	if err != nil {
		return text
	}
	return parsed
}

// resourceIn takes a resource out of envelopes such as {"note": {…}}, {"data": {…}} and a list of one.
func resourceIn(value any, noun string) any {
	value, _ = unwrapText(value)
	for range maxEnvelopes {
		inner, ok := withinEnvelope(value, noun)
		if !ok {
			break
		}
		value = inner
	}
	return value
}

func withinEnvelope(value any, noun string) (inner any, ok bool) {
	if list, isList := value.([]any); isList && len(list) == 1 {
		return list[0], true
	}
	object, _ := value.(map[string]any)
	keys := slices.Sorted(maps.Keys(object))
	holdsResource := func(key string) bool {
		_, isObject := object[key].(map[string]any)
		return isObject || object[key] == nil && len(object) == 1
	}
	// The noun may have the server's name before it, as jira_issue has.
	i := slices.IndexFunc(keys, func(key string) bool {
		return len(squash(key)) > 2 && strings.HasSuffix(noun, squash(key)) && holdsResource(key)
	})
	if i < 0 && object["id"] == nil { // what has an id is the resource, and its "data" is a field
		i = slices.IndexFunc(keys, func(key string) bool { return slices.Contains(envelopeNames, key) && holdsResource(key) })
	}
	if i < 0 {
		return nil, false
	}
	return object[keys[i]], true
}

// memberOrText is for a document, such as a file, which a server gives as a member or as its whole result.
func memberOrText(value any, noun, name string, sent any) []any {
	sentText, isText := sent.(string)
	if !isText {
		return nil
	}
	inner, wrapped := unwrapText(value)
	asResult := parsedOrText(sentText) // a result that is JSON has been parsed, so its spelling is lost
	if wrapped != "" && wrapped == sentText || canon.Equal(asResult, value) || canon.Equal(asResult, inner) {
		return []any{sent}
	}
	if member := memberOf(resourceIn(value, noun), name); len(member) > 0 {
		return member
	}
	text, isText := inner.(string)
	_, sentIsText := asResult.(string)
	switch trimmed := strings.TrimSpace(sentText); {
	case !isText && sentIsText:
		return nil
	case !isText:
		return []any{string(Marshal(inner))}
	case strings.TrimSpace(text) != trimmed && strings.Contains(text, trimmed):
		return nil // the server may have put a heading around it, or may hold an older and longer text
	}
	return []any{text}
}

// itemsIn gives the items of a list, or of the list in an envelope, that have all of the named members.
// A result that is no such list is an error, so that it is never taken for an empty one.
func itemsIn(value any, noun string, names []any) ([]any, error) {
	value, _ = unwrapText(value)
	list, ok := listIn(value, noun)
	if !ok {
		return nil, errors.New("the result is no list")
	}
	items := slices.DeleteFunc(slices.Clone(list), func(item any) bool {
		resource := resourceIn(item, noun)
		return slices.ContainsFunc(names, func(name any) bool { return len(memberOf(resource, squash(name))) == 0 })
	})
	if len(items) == 0 && len(list) > 0 {
		return nil, errors.New("the list does not show what was sent")
	}
	return items, nil
}

func listIn(value any, noun string) ([]any, bool) {
	for range maxEnvelopes {
		if list, ok := value.([]any); ok {
			return list, true
		}
		object, _ := value.(map[string]any)
		keys := slices.Sorted(maps.Keys(object))
		i := slices.IndexFunc(keys, func(key string) bool {
			stem := strings.TrimSuffix(squash(key), "s")
			named := slices.Contains(envelopeNames, stem) || len(stem) > 2 && strings.HasSuffix(noun, stem) ||
				strings.HasSuffix(noun+"e", stem) || strings.HasSuffix(strings.TrimSuffix(noun, "y")+"ie", stem)
			return named && stem != "" && slices.Contains([]string{"array", "object"}, TypeOf(object[key]))
		})
		if i < 0 {
			break
		}
		value = object[keys[i]]
	}
	return nil, false
}

var (
	notFound = regexp.MustCompile(`(?i)not[ _]?found|no such|does ?n[o']t exist|ENOENT`)
	// notAboutResource is what else a server may fail to find.
	notAboutResource = regexp.MustCompile(`(?i)\b(tool|method|session|command|module|host|token|credentials?|config\w*|database)\b`)
)

// maxMessageBytes is the longest text that is taken for a message.
const maxMessageBytes = 500

// saysMissing reports whether a result says that the resource is not there, or shows one that is marked as deleted.
// A plain text may be the resource itself, so it should be asked about only if it is an error.
func saysMissing(value any, noun string) bool {
	says := func(message any) bool {
		text, _ := message.(string)
		return len(text) <= maxMessageBytes && notFound.MatchString(text) && !notAboutResource.MatchString(text)
	}
	resource := resourceIn(value, noun)
	object, isObject := resource.(map[string]any)
	if !isObject {
		return resource == nil && value != nil || says(resource)
	}
	for name, member := range object {
		switch squash(name) {
		case "deleted", "isdeleted", "trashed":
			if member == true {
				return true
			}
		case "deletedat":
			if text, _ := member.(string); text != "" && !strings.HasPrefix(text, "0") { // the year 0 or 1 stands for never
				return true
			}
		}
	}
	return object["id"] == nil && says(object["error"])
}
