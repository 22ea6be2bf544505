package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestDigestLeavesOutCredentialsAndNothingElse(t *testing.T) {
	const oauth = "oauth2: {token_url: 'https://login.example/token', "
	for setting, counts := range map[string]bool{
		"headers: {X-Tenant: '${V}'}":                               true,
		"headers: {X-Account-Id: '${OAUTH_ACCOUNT}'}":               true,
		"headers: {X-Auth-Email: '${V}'}":                           true,
		"headers: {X-Partition-Key: '${V}'}":                        true,
		"headers: {X-Tenant: '${file:@/tenant}'}":                   true,
		"basic_auth: {user: '${OAUTH_ACCOUNT}', password: sesame}":  true,
		"basic_auth: {user: '${file:@/tenant}', password: sesame}":  true,
		"base_url: 'https://blog.example/${file:@/tenant}'":         true,
		"base_url: 'https://blog.example/?auth_user=${V}'":          true,
		oauth + "client_id: '${file:@/tenant}'}":                    true,
		oauth + "client_id: me, params: {audience: '${V}'}}":        true,
		"headers: {Authorization: 'Bearer ${V}'}":                   false,
		"headers: {X-Api-Key: '${file:@/tenant}'}":                  false,
		"headers: {X-Session: '${V}'}":                              false,
		"headers: {X-Custom: 'v1 ${API_TOKEN}'}":                    false,
		"headers: {X-Custom: '${file:@/token}'}":                    false,
		"basic_auth: {user: me, password: '${V}'}":                  false,
		"basic_auth: {user: '${file:@/tenant}'}":                    false,
		"base_url: 'https://blog.example/bot${API_TOKEN}'":          false,
		oauth + "client_id: me, client_secret: '${V}'}":             false,
		oauth + "client_id: me, params: {password: '${V}'}}":        false,
		oauth + "client_id: me, client_secret: '${file:@/tenant}'}": false,
	} {
		dir := t.TempDir()
		text := "targets:\n  blog:\n    operations: {op: {risk: low, write: {path: /posts}}}\n    " + strings.ReplaceAll(setting, "@", dir)
		if !strings.HasPrefix(setting, "base_url") {
			text += "\n    base_url: https://blog.example"
		}
		digestWith := func(value string) string {
			for _, name := range []string{"V", "OAUTH_ACCOUNT", "API_TOKEN"} {
				t.Setenv(name, value)
			}
			for _, name := range []string{"tenant", "token"} {
				if err := os.WriteFile(filepath.Join(dir, name), []byte(value), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			blog := parse(t, text).Targets["blog"]
			return blog.Operations["op"].Guarantees(baseOf(t, blog)).Profile
		}
		if differs := digestWith("0123456789abcdef-north") != digestWith("0123456789abcdef-south"); differs != counts {
			t.Errorf("%s: another value changes the digest: %t", setting, differs)
		}
	}
}

func TestUnusableAccessSettingsAreNamed(t *testing.T) {
	t.Parallel()
	const oauth = "oauth2: {token_url: 'https://login.example', client_id: me"
	for setting, want := range map[string]string{
		oauth + ", params: {grant_type: refresh_token}}":                                            "cannot keep up the grant_type refresh_token",
		oauth + ", params: {grant_type: 'urn:ietf:params:oauth:grant-type:jwt-bearer'}}":            "user_token",
		"oauth2: {token_url: 'https://login.example?grant_type=authorization_code', client_id: me}": "cannot keep up",
		"oauth2: {client_id: me}":                            "needs token_url",
		"oauth2: {token_url: login.example, client_id: me}":  "token_url is not",
		oauth + ", client_auth: jwt}":                        "basic",
		oauth + ", client_secret: '${file:none}'}":           "cannot read",
		oauth + ", params: {scope: a}}":                      "a key of its own",
		oauth + "}\n    headers: {Authorization: Bearer ab}": "Keep one",
		"tls: {ca_file: none.pem}":                           "cannot read the certificate authorities",
		"tls: {ca_file: digest_test.go}":                     "holds no certificate",
		"tls: {cert_file: a.pem}":                            "needs both",
		"tls: {cert_file: a.pem, key_file: b.pem}":           "a.pem",
	} {
		if _, err := Parse("test.yaml", []byte(blogYAML(setting, verified))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q, got %v", setting, want, err)
		}
	}
}
