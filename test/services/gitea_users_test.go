//go:build services

package services

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/test/rig"
)

// addCollaborator makes a user who may write to the repository, and returns the server under their login.
func (r repository) addCollaborator(t testing.TB, name string) service {
	t.Helper()
	login := r.service
	login.user, login.password = name, rand.Text()
	r.must(t, http.MethodPost, "/api/v1/admin/users", object{
		"username": name, "password": login.password, "email": name + "@example.invalid", "must_change_password": false,
	}, nil)
	r.must(t, http.MethodPut, r.api("/collaborators/"+name), object{"permission": "write"}, nil)
	return login
}

func newGiteaToken(t testing.TB, login service, name string) string {
	t.Helper()
	var token struct{ SHA1 string }
	login.must(t, http.MethodPost, "/api/v1/users/"+login.user+"/tokens", object{"name": name, "scopes": []string{"write:issue"}}, &token)
	return token.SHA1
}

// The users' keys and contents are all the same, so that only the user tells their writes apart.
func TestGiteaHasEachUsersIssuesOnceThroughLostAnswersAndARotation(t *testing.T) {
	t.Parallel()
	repo := startGitea(t).newRepository(t)
	users, logins, tokens := []string{"ann", "bob", "cy"}, map[string]service{}, map[string]string{}
	for _, user := range users {
		logins[user] = repo.addCollaborator(t, user)
		tokens[user] = newGiteaToken(t, logins[user], "first")
	}
	vault := rig.NewVault(t, tokens)
	f := newFixture(t, repo.service, func([]byte, int) fault { return lostAnswer }, func(config string) string {
		const shared = `headers: {Authorization: "token ${GITEA_TOKEN}"}`
		return strings.Replace(config, shared, vault.Key()+"\n    "+`headers: {Authorization: "token ${user_token}"}`, 1)
	})

	confirmed := map[string]wire.Verdict{}
	writeAll := func(titles ...string) {
		var seqs []uint64
		for _, title := range titles {
			for _, user := range users {
				in := wire.Intent{Key: title, User: user, Operation: "create_issue", Params: repo.params(), Body: object{"title": title}}
				seqs = append(seqs, f.Publish(rig.JSON(in)))
			}
		}
		for _, seq := range seqs {
			v := f.Expect(f.VerdictOn(seq), "confirmed/recovered content=match")
			confirmed[v.Resource.ID] = v
		}
	}
	writeAll("one", "two")
	vault.Set("bob", newGiteaToken(t, logins["bob"], "second"))
	logins["bob"].must(t, http.MethodDelete, "/api/v1/users/bob/tokens/first", nil, nil)
	writeAll("three", "four")

	var issues []struct {
		Number int
		Title  string
		User   struct{ Login string }
	}
	repo.must(t, http.MethodGet, repo.api("/issues?state=all&limit=50"), nil, &issues)
	rig.Equal(t, "the number of issues", len(issues), 4*len(users))
	for _, issue := range issues {
		if v := confirmed[fmt.Sprint(issue.Number)]; v.User != issue.User.Login || v.Key != issue.Title {
			t.Errorf("issue %+v is confirmed as %q by %q", issue, v.Key, v.User)
		}
	}
}
