package httptarget

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/writeproof/writeproof/internal/config"
)

func usersOf(t *testing.T, keys string) *userTokens {
	t.Helper()
	cfg, err := config.Parse("w.yaml", fmt.Appendf(nil, `targets: {a: {base_url: "http://a.invalid", headers: {A: "${user_token}"}, user_token: {%s}}}`, keys))
	if err != nil {
		t.Fatal(err)
	}
	return newUserTokens(cfg.Targets["a"])
}

func TestUsersTokenIsUsedUntilJustBeforeItExpires(t *testing.T) {
	t.Parallel()
	now := time.Unix(1_800_000_000, 0)
	users := usersOf(t, `url: "http://vault.invalid/{user}", expires_at: .until`)
	for until, want := range map[string]time.Duration{
		`null`: time.Minute, `1800000100`: 90 * time.Second, `"1800000100"`: 90 * time.Second, `1800000000.5`: 450 * time.Millisecond,
		`"2027-01-15T09:00:00Z"`: 59 * time.Minute, `"2027-01-15 10:00:00+01:00"`: 59 * time.Minute, `1799999999`: -time.Second,
	} {
		token, err := users.parse(fmt.Appendf(nil, "\uFEFF"+`{"access_token": "sesame", "until": %s}`, until), now)
		if err != nil || token.ofUser != "sesame" || token.renewAt.Sub(now) != want {
			t.Errorf("%s gives %+v, %v; want it used for %s", until, token, err, want)
		}
	}
	for _, answer := range []string{
		`{"access_token": "sesame", "until": "soon"}`, `{"token": "sesame"}`, `sesame`, `{"access_token": "sesame\r\nX: 1"}`, `{"access_token": 7}`, ``,
	} {
		if _, err := users.parse([]byte(answer), now); err == nil || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s gives the error %v", answer, err)
		}
	}
}

func TestOnlySoManyUsersTokensAreKept(t *testing.T) {
	t.Parallel()
	users := usersOf(t, `file: "tokens/{user}"`)
	regular := users.of("regular")
	for n := range 2 * maxUsers {
		users.of(fmt.Sprint(n))
		if users.of("regular") != regular {
			t.Fatal("the token of a user who keeps coming has been dropped")
		}
	}
	if users.byUser.Len() != maxUsers {
		t.Errorf("%d are kept", users.byUser.Len())
	}
}
