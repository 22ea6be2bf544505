package proxied

import (
	"net/http"
	"testing"
)

func TestOnlyCredentialsAndWhatIsAboutTheWayAreLeftOut(t *testing.T) {
	for forwarded, names := range map[bool][]string{
		true: {"Stripe-Version", "X-Routing-Key", "X-Keywords", "X-Authored-By", "X-Session-Id", "X-Continuation-Token", "Range", "X-Tenant-Token"},
		false: {
			"Authorization", "Proxy-Authorization", "Cookie", "X-Api-Key", "X_api_key", "Apikey", "Private-Token", "X-Auth-Token", "X-Client-Secret",
			"Ocp-Apim-Subscription-Key", "Upgrade", "Te", "Forwarded", "X-Forwarded-Host", "Idempotency-Key", "Writeproof-User", "Accept-Encoding",
		},
	} {
		for _, name := range names {
			kept, err := Forwarded(http.MethodPost, http.Header{name: {"a"}}, []string{"X-Tenant-Token"})
			if err != nil || (len(kept) == 1) != forwarded {
				t.Errorf("%s gives %v, %v", name, kept, err)
			}
		}
	}
}
