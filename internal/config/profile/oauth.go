package profile

import (
	"net/url"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/writeproof/writeproof/internal/config/secret"
	"github.com/writeproof/writeproof/internal/config/source"
)

// OAuth2 gets a target's access tokens by the client credentials grant.
type OAuth2 struct {
	config  clientcredentials.Config
	secret  source.Value
	secrets *secret.Set
	// identity says whose tokens these are, for digests. It holds no credential.
	identity []any
}

// Config gives the grant with the client secret as it is now.
func (o *OAuth2) Config() (*clientcredentials.Config, error) {
	config := o.config
	var err error
	if config.ClientSecret, err = o.secret.Resolve(o.secrets); err != nil {
		return nil, err
	}
	if config.ClientSecret == "" {
		// A client without a secret has nothing for the header, and names itself in the form (RFC 8705, section 2).
		config.AuthStyle = oauth2.AuthStyleInParams
	} else {
		o.secrets.Add(config.ClientSecret)
		basic(o.secrets, url.QueryEscape(config.ClientID), url.QueryEscape(config.ClientSecret))
	}
	return &config, nil
}

func (t *Target) readOAuth2(n source.Node) {
	if !n.Given() {
		return
	}
	f := n.Fields("token_url", "client_id", "client_secret", "client_auth", "scopes", "params")
	if !f["token_url"].Given() || !f["client_id"].Given() {
		n.Fail("oauth2 needs token_url and client_id. Add them.")
		return
	}
	if t.basicAuth || t.base.user != nil || slices.ContainsFunc(t.headers, isAuthorization) {
		n.Fail("oauth2 sets the Authorization header, and so does basic_auth, a header or a user in base_url. Keep one of them.")
	}
	o := &OAuth2{secrets: t.Secrets, config: clientcredentials.Config{AuthStyle: oauth2.AuthStyleInHeader, EndpointParams: url.Values{}}}
	// The library could try both styles, but would then report an outage of one as a refusal of the other.
	if source.Choice(f["client_auth"], "basic", "basic", "body") == "body" {
		o.config.AuthStyle = oauth2.AuthStyleInParams
	}
	once := func(n source.Node, credential bool) string {
		v, _ := n.Interpolated(false)
		text, err := v.Resolve(t.Secrets)
		if err != nil {
			n.Fail("%v.", err)
		}
		if credential {
			t.Secrets.Add(text)
		} else {
			o.identity = append(o.identity, n.Key, v.Loaded().WithoutCredentials())
		}
		return text
	}
	o.config.TokenURL, o.config.ClientID = once(f["token_url"], false), once(f["client_id"], false)
	if u, err := url.Parse(o.config.TokenURL); err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" || u.User != nil {
		f["token_url"].Fail("token_url is not an http or https URL with a host and no user. Write it like https://login.example.com/oauth/token.")
	} else {
		for name, values := range u.Query() {
			t.checkTokenParam(f["token_url"], name, values[0])
		}
	}
	o.config.Scopes = readScopes(f["scopes"])
	for _, param := range f["params"].Entries() {
		if slices.Contains([]string{"scope", "client_id", "client_secret"}, param.Key) {
			param.Fail("oauth2 has a key of its own for %s. Use that.", param.Key)
		}
		value := once(param, secret.IsCredential(param.Key))
		t.checkTokenParam(param, param.Key, value)
		o.config.EndpointParams.Set(param.Key, value)
	}
	o.secret, _ = f["client_secret"].Interpolated(false)
	if _, err := o.Config(); err != nil {
		f["client_secret"].Fail("%v.", err)
	}
	t.OAuth2 = o
}

// spentGrants are the grants whose proof is replaced when it is used, serves once, or soon expires.
// The worker sends the same params with every request for a token, so they would stop working. A
// server that sees a replaced refresh token again takes it for stolen, and revokes the whole grant.
var spentGrants = []string{"refresh_token", "authorization_code", "device_code", "ciba", "jwt-bearer", "saml2-bearer", "token-exchange"}

// checkTokenParam refuses a grant that the worker cannot keep up, and notes a param that is a secret.
func (t *Target) checkTokenParam(n source.Node, name, value string) {
	if secret.IsCredential(name) || strings.HasSuffix(name, "assertion") {
		t.Secrets.Add(value)
	}
	grant := strings.ToLower(strings.TrimSpace(value[strings.LastIndex(value, ":")+1:])) // some are named by a URN
	if strings.EqualFold(name, "grant_type") && slices.Contains(spentGrants, grant) {
		n.Fail("oauth2 cannot keep up the grant_type %s: it repeats one request for every token, and this grant's proof gets used up or expires. "+
			"Have another program renew the access token, and give it as headers: {Authorization: \"Bearer ${file:PATH}\"}. "+
			"For end users' tokens, use user_token.", grant)
	}
}

// readScopes takes a list, or one text with spaces as OAuth2 writes it.
func readScopes(n source.Node) (scopes []string) {
	if !n.Given() || n.Kind != yaml.SequenceNode {
		return strings.Fields(n.Expanded())
	}
	for _, item := range n.Items(n.Key) {
		scopes = append(scopes, item.Expanded())
	}
	return scopes
}

func isAuthorization(h header) bool { return h.name == "Authorization" }
