package sandbox

import (
	"strings"
	"text/template"
	"time"
)

// Profile says what a configuration for the sandbox declares. It is not checked against the
// Behavior, so that it can declare less than is true, or more. Zero values are left out.
type Profile struct {
	// Token is the bearer token, or a ${NAME} that stands for it.
	Token string
	// Timeout and ReadWait are timeout and read.wait.
	Timeout, ReadWait time.Duration
	// Attempts and Backoff, which does not grow, make the retry block.
	Attempts int
	Backoff  time.Duration
	// Concurrency is how many tasks a worker runs at once.
	Concurrency int
	// Proxy gives the target a proxy, on a free loopback port.
	Proxy bool
	// Lookup finds posts by slug, and ResourceKey runs tasks on the same post one at a time.
	Lookup, ResourceKey bool
	// HonoredFor, SettlesIn and Conditional are the guarantees. SettlesIn applies to create_post only
	// with Lookup, and Conditional is about update_post and delete_post.
	HonoredFor, SettlesIn time.Duration
	Conditional           bool
}

// YAML is a configuration file with one target, at baseURL. The target's operations are
// create_post, announce (the same at high risk), put_post (under the id in params), update_post,
// delete_post and create_comment. Posts are compared by title and markdown, comments by markdown.
//
// The text ends within the operations, so more can be appended with an indent of six spaces.
func (p Profile) YAML(target, baseURL string) string {
	var text strings.Builder
	err := profileTemplate.Execute(&text, struct {
		Profile
		Target, URL string
	}{p, target, baseURL})
	if err != nil {
		panic("sandbox: the profile template is broken: " + err.Error())
	}
	return text.String()
}

// Durations are written in milliseconds, which needs no fractions and only one unit.
var profileTemplate = template.Must(template.New("profile").Parse(`targets:
  {{printf "%q" .Target}}:
    base_url: {{printf "%q" .URL}}
{{- if .Proxy}}
    proxy: {listen: "127.0.0.1:0", wait: 5m}
{{- end}}
{{- with .Token}}
    headers: {Authorization: {{printf "Bearer %s" . | printf "%q"}}}
{{- end}}
{{- with .Timeout}}
    timeout: {{.Milliseconds}}ms
{{- end}}
{{- with .Concurrency}}
    concurrency: {{.}}
{{- end}}
{{- if or .Attempts .Backoff}}
    retry:
{{- with .Attempts}}
      attempts: {{.}}
{{- end}}
{{- with .Backoff}}
      backoff: {{.Milliseconds}}ms
      max_backoff: {{.Milliseconds}}ms
{{- end}}
{{- end}}
    idempotency:
      header: Idempotency-Key
{{- with .HonoredFor}}
      honored_for: {{.Milliseconds}}ms
{{- end}}
    operations:
      create_post:
{{- template "create" .}}
      announce:
        risk: high
{{- template "create" .}}
      put_post:
{{- if .Proxy}}
        proxy: false # a PUT is for update_post
{{- end}}
{{- template "byID" .}}
        write:
          method: PUT
          path: /posts/{id}
          headers: {If-None-Match: "*"}
          conditional: true
{{- template "verify" .}}
      update_post:
        kind: update
{{- template "change" .}}
{{- template "verify" .}}
      delete_post:
        kind: delete
{{- template "change" .}}
{{- template "read" .}}
      create_comment:
        write:
          path: /comments
{{- template "answer"}}
        read:
          path: /comments/{id}
{{- template "wait" .}}
        compare:
          markdown: .markdown
{{define "create"}}
{{- if .ResourceKey}}
        resource_key: '"post:" + $body.slug'
{{- end}}
        write:
          path: /posts
{{- template "answer"}}
{{- if .Lookup}}
        require: $body.slug | type == "string"
{{- template "settles" .}}
        lookup:
          path: /posts
          query: {slug: $body.slug}
          matches: .items[] | select(.slug == $body.slug)
          id: .id
{{- end}}
{{- template "verify" .}}
{{- end}}

{{- define "answer"}}
          id: .id
          deduplicated: .deduplicated == true or $headers["idempotent-replayed"] == "true"
{{- end}}

{{- define "change"}}
{{- template "byID" .}}
{{- template "settles" .}}
        write:
          path: /posts/{id}
{{- if .Conditional}}
          conditional: true
{{- end}}
{{- end}}

{{- define "byID"}}
{{- if .ResourceKey}}
        resource_key: '"id:" + ($params.id | tostring)'
{{- end}}
{{- end}}

{{- define "settles"}}
{{- with .SettlesIn}}
        settles_in: {{.Milliseconds}}ms
{{- end}}
{{- end}}

{{- define "verify"}}
{{- template "read" .}}
        compare:
          title: .title
          markdown: .markdown
{{- end}}

{{- define "read"}}
        read:
          path: /posts/{id}
{{- template "wait" .}}
{{- end}}

{{- define "wait"}}
{{- with .ReadWait}}
          wait: {{.Milliseconds}}ms
{{- end}}
{{- end}}`))
