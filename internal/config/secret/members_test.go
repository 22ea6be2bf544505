package secret

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestMembersNamedLikeCredentialsAreRedactedAtAnyDepth(t *testing.T) {
	const response = `{
		"api_key": "hush", "APIKey": "hush", "X-Auth-Token": "hush", "key": "hush", "pin": 4711, "recoveryCodes": ["hush"],
		"payments": [{"clientSecret": "hush", "credentials": {"a": "hush"}, "receipt": "shown"}],
		"author": "shown", "keywords": ["shown"], "token_type": "shown", "api_key_id": "shown", "public_key": "shown",
		"total_tokens": 12, "has_password": true}`
	var value any
	if err := json.Unmarshal([]byte(response), &value); err != nil {
		t.Fatal(err)
	}
	redacted, _ := json.Marshal(RedactMembers(value))
	text := string(redacted)
	if strings.Contains(text, "hush") || strings.Contains(text, "4711") || strings.Count(text, Mask) != 8 {
		t.Errorf("a credential is left, or something else is gone: %s", text)
	}
	if original, _ := json.Marshal(value); strings.Contains(string(original), Mask) {
		t.Errorf("the input was changed: %s", original)
	}
}

func TestMembersAreRedactedInJSONThatComesAsText(t *testing.T) {
	got := RedactMembers(`Created: {"name": "ci", "key": {"apiKey" : "hu\"sh"}, "token_type": "bearer"}`)
	if want := `Created: {"name": "ci", "key": {"apiKey" : "` + Mask + `"}, "token_type": "bearer"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
