package draft

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

func (a *api) address() (entry, error) {
	if a.BaseURL != "" {
		return pair("base_url", scalar(a.BaseURL)), nil
	}
	address := serverURL(a.doc.Servers)
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		example := "https://api.example.com"
		if strings.HasPrefix(address, "/") {
			example += strings.TrimSuffix(oneLine(address, 100), "/")
		}
		return entry{}, fmt.Errorf("it does not say where the API is. Give the whole address, as in --base-url %s", example)
	}
	return pair("base_url", scalar(literal(address))).commented("Guess: this is the one to use of the document's servers. Your credentials will be sent there."), nil
}

// serverURL gives the address of the first server that has https, or else of the first. It leaves out a user and a password.
func serverURL(servers openapi3.Servers) string {
	first := ""
	for _, server := range servers {
		if server == nil {
			continue
		}
		address := userInfo.ReplaceAllString(withVariables(server), "$1")
		if strings.HasPrefix(strings.ToLower(address), "https://") {
			return address
		}
		first = cmp.Or(first, address)
	}
	return first
}

var userInfo = regexp.MustCompile(`^([^/]*//)[^/]*@`)

// withVariables fills a server's address with the defaults of its variables, but with https where that is a choice.
func withVariables(server *openapi3.Server) string {
	return placeholder.ReplaceAllStringFunc(server.URL, func(name string) string {
		switch variable := server.Variables[name[1:len(name)-1]]; {
		case variable == nil:
			return name
		case variable.Default == "http" && slices.Contains(variable.Enum, "https"):
			return "https"
		default:
			return variable.Default
		}
	})
}

// checkServer fails for an endpoint that is served at another address than the target's.
func (a *api) checkServer(e *endpoint) error {
	own := serverURL(e.item.Servers)
	if e.Servers != nil {
		own = cmp.Or(serverURL(*e.Servers), own)
	}
	if a.BaseURL == "" && own != "" && own != serverURL(a.doc.Servers) {
		return fmt.Errorf("it has a server of its own, %.200s. Draft it as another target, with --only and --base-url", own)
	}
	return nil
}

// credentialsHint suggests a header if the user gave none and the document asks for credentials.
func (a *api) credentialsHint() string {
	if len(a.Headers) > 0 || a.doc.Components == nil {
		return ""
	}
	schemes := a.doc.Components.SecuritySchemes
	hint := ""
	for _, name := range slices.Sorted(maps.Keys(schemes)) {
		switch s := cmp.Or(schemes[name].Value, &openapi3.SecurityScheme{}); {
		case s.Type == "apiKey" && s.In == "header":
			return fmt.Sprintf(`The API wants credentials. Add, for example, headers: {%s: "${API_KEY}"}`, s.Name)
		case s.Type == "oauth2" || strings.EqualFold(s.Scheme, "bearer"):
			return `The API wants credentials. Add, for example, headers: {Authorization: "Bearer ${API_TOKEN}"}`
		case strings.EqualFold(s.Scheme, "basic"):
			hint = `The API wants credentials. Add, for example, basic_auth: {user: me, password: "${API_PASSWORD}"}`
		}
	}
	return hint
}
