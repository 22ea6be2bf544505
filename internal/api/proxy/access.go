package proxy

import (
	"encoding/base64"
	"strings"

	"github.com/writeproof/writeproof/internal/config"
	"github.com/writeproof/writeproof/internal/service/agents"
)

// maxGuesses bounds the texts that one request can try as a token.
const maxGuesses = 16

// authenticate finds out whose request it is, and returns the token that showed it.
func (x *exchange) authenticate() (string, *problem) {
	var guesses []string
	for _, name := range append([]string{"Authorization"}, x.profile.Proxy.CredentialHeaders()...) {
		for _, value := range x.r.Header.Values(name) {
			guesses = append(guesses, tokensIn(value)...)
		}
	}
	access := x.Config().Access
	for _, token := range guesses[:min(len(guesses), maxGuesses)] {
		member, ok := access.Identify(token)
		if !ok {
			continue
		}
		if member.Role != config.RoleAgent {
			return "", fail(forbidden, "only an agent's token can use the proxy, and this one is a %s's", member.Role)
		}
		user, err := agents.UserInHeader(x.r.Header)
		if err != nil {
			return "", fail(badRequest, "%v", err)
		}
		x.owner.Agent, x.owner.User = member.Name, user
		return token, nil
	}
	// Some clients send Basic credentials only once they have been asked for them.
	x.w.Header()["Www-Authenticate"] = []string{`Bearer realm="writeproof"`, `Basic realm="writeproof"`}
	return "", fail(unauthorized, "in place of the API's key, give the token of an agent that the worker's configuration lists under access")
}

// tokensIn gives the parts of a header's value that may be the key which an SDK was given.
func tokensIn(value string) []string {
	scheme, rest, hasScheme := strings.Cut(value, " ")
	rest = strings.TrimSpace(rest)
	if strings.EqualFold(scheme, "Basic") {
		pair, _ := base64.StdEncoding.DecodeString(rest) // what is not base64 is nobody's token
		user, password, _ := strings.Cut(string(pair), ":")
		return []string{password, user}
	}
	if !hasScheme {
		rest = value
	}
	tokens := []string{rest}
	// As in `Token token="abc"`, or in a cookie.
	for parameter := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ' ' || r == ',' || r == ';' }) {
		if _, token, named := strings.Cut(parameter, "="); named {
			tokens = append(tokens, strings.Trim(token, `"`))
		}
	}
	return tokens
}
