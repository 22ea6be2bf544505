package secret

import (
	"encoding/json"
	"regexp"
	"strings"
)

var (
	wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	separator = regexp.MustCompile(`[^a-z0-9]+`)
	// credentialMember reads a name in snake case. A short word counts only by itself, since "author" and
	// "keyword" are ordinary members of a response.
	credentialMember = regexp.MustCompile(`token|secret|password|passwd|passphrase|passcode|credential|cookie|signature|authorization|jwt|bearer|` +
		`(api|access|private|signing|license|session)key|(connection|conn)_?string|(recovery|backup|access|verification)_?code|` +
		`(^|_)(keys?|auth|session|pass|pwd|pat|otp|totp|pin|dsn)\d*($|_)`)
	// describingEnd ends the name of something that describes a credential and is none, such as token_type.
	describingEnd = regexp.MustCompile(`_(ids?|name|type|count|at|in|expiry|expires|status|scopes?|user|username|email)$`)
	// openKey is a key that opens nothing.
	openKey = regexp.MustCompile(`(^|_)(public|idempotency|partition|sort|primary|foreign|issue|project|object|resource)_key$`)
	// memberInText is a member of JSON that stands in a text, with its name and its string as groups.
	memberInText = regexp.MustCompile(`"([\w .-]+)"\s*:\s*("(?:[^"\\]|\\.)*")`)
)

// RedactMembers copies a JSON value with Mask in place of each member, at any depth, that is named like a credential.
// It is for credentials that a target issues, whose values the worker cannot know.
func RedactMembers(value any) any {
	switch value := value.(type) {
	case string:
		return redactMembersInText(value)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = RedactMembers(item)
		}
		return items
	case map[string]any:
		members := make(map[string]any, len(value))
		for name, member := range value {
			if holdsCredential(name, member) {
				members[name] = Mask
			} else {
				members[name] = RedactMembers(member)
			}
		}
		return members
	}
	return value
}

// redactMembersInText is for MCP tools, many of which give their JSON after a sentence, or as the text of a member.
func redactMembersInText(text string) string {
	return memberInText.ReplaceAllStringFunc(text, func(member string) string {
		groups := memberInText.FindStringSubmatch(member)
		name, value := groups[1], groups[2]
		if !holdsCredential(name, value) {
			return member
		}
		return strings.TrimSuffix(member, value) + `"` + Mask + `"`
	})
}

func holdsCredential(name string, value any) bool {
	name = strings.ToLower(wordStart.ReplaceAllString(name, "${1}_${2}"))
	name = strings.Trim(separator.ReplaceAllString(name, "_"), "_")
	switch value.(type) {
	case nil, bool:
		return false
	case json.Number, int, float64:
		if strings.HasSuffix(name, "s") {
			return false // a count, such as total_tokens
		}
	}
	if name == "session_id" {
		return true // unlike other ids, it is often all that a login needs
	}
	return credentialMember.MatchString(name) && !describingEnd.MatchString(name) && !openKey.MatchString(name)
}
