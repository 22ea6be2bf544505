package secret

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
)

func TestUsersSetHidesItsOwnTokenTheTargetsSecretsAndOtherUsersTokens(t *testing.T) {
	t.Parallel()
	var pool Pool
	before, target := &Set{}, &Set{}
	pool.Join("blog", before)
	before.ForUser().AddUserToken("from-before-a-reload")
	target.Add("the-vault-token")
	pool.Join("blog", target)
	for n := range 1000 {
		target.ForUser().AddUserToken(fmt.Sprintf("user-%d-ends-alike", n))
	}
	own := target.ForUser()
	own.AddUserToken("own/token")
	for _, text := range []string{"own/token", "own%2Ftoken", "the-vault-token", "user-7-ends-alike", "from-before-a-reload"} {
		if got := own.Redact("x" + text + "x"); got != "x"+Mask+"x" {
			t.Errorf("%s gives %s", text, got)
		}
	}
	if encoded := base64.StdEncoding.EncodeToString([]byte("git:own/token")); own.Redact(encoded) == encoded {
		t.Error("the token is not found in base64")
	}
	if text := "user-1000-ends-alike"; own.Redact(text) != text {
		t.Errorf("%s is nobody's token, and gives %s", text, own.Redact(text))
	}
}

func TestIndexOfTokensIsBounded(t *testing.T) {
	t.Parallel()
	for _, padding := range []int{0, 4096} {
		var index tokenIndex
		token := func(n int) string { return fmt.Sprintf("%s%08d", strings.Repeat("x", padding), n) }
		added := min(maxIndexed, maxIndexedBytes/(padding+8)) + 10
		for n := range added {
			index.add(token(n))
		}
		if len(index.byTail) != added-10 || index.has(token(9)) || len(index.find(token(10))) != 1 {
			t.Errorf("of %d tokens it keeps %d, want all but the oldest 10", added, len(index.byTail))
		}
	}
}
