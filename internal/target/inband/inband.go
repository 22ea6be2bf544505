// Package inband recognizes a failure that a target reports inside a response of success: a 2xx, or a
// tool's result that is not flagged as an error. It does no I/O.
package inband

import (
	"net/http"
	"slices"
)

// Failure says why a successful response is a failure after all, in a clause such as `"ok" is false`.
// It gives the empty string for a response that reports none.
//
// The status is the HTTP status, or zero for a tool's result. The body is a decoded JSON value, or a
// string if the response is not JSON. Sent is the body or the arguments that were sent, or nil: a member
// that was sent is the caller's own data coming back, and says nothing about the request.
func Failure(status int, body, sent any) string {
	if why := failedObject(body, sent); why != "" {
		return why
	}
	if status != http.StatusMultiStatus {
		return ""
	}
	if text, isText := body.(string); isText {
		return failedXMLPart(text, false)
	}
	if hasFailedPart(body) {
		return partFailed
	}
	return ""
}

// ReadFailure is Failure for a request that changes nothing. There, a WebDAV part with the status 404
// is an answer: the property or the resource does not exist.
func ReadFailure(status int, body, sent any) string {
	if text, isText := body.(string); isText && status == http.StatusMultiStatus {
		return failedXMLPart(text, true)
	}
	return Failure(status, body, sent)
}

// NotJSON says why a response shows nothing to a profile that reads JSON from it, as a maintenance page does.
// It gives the empty string for a response that is JSON. The body is the raw response, decoded as for Failure.
func NotJSON(raw []byte, body any) string {
	_, isText := body.(string)
	switch {
	case len(raw) == 0:
		return "it is empty where the profile reads JSON"
	case isText:
		return "it is not JSON, which the profile reads"
	}
	return ""
}

func failedObject(body, sent any) string {
	members, _ := body.(map[string]any)
	sentMembers, _ := sent.(map[string]any)
	reported := func(name string) any {
		if _, wasSent := sentMembers[name]; wasSent {
			return nil
		}
		return members[name]
	}
	errors, _ := reported("errors").([]any)
	switch {
	case reported("ok") == false:
		return `"ok" is false`
	case reported("success") == false:
		return `"success" is false`
	case len(errors) > 0:
		return `"errors" is not empty`
	case reported("error") != nil && IsBareError(body):
		return "it holds nothing but an error"
	}
	return ""
}

// errorEnvelope has the names, as plainName gives them, of the members that only describe an error.
var errorEnvelope = []string{"error", "errorcode", "errordescription", "message", "code", "status", "details", "jsonrpc"}

// IsBareError reports whether a body has an "error" and no data, as a JSON-RPC error has. Beside other
// members, "error" may well be a field of the resource.
func IsBareError(body any) bool {
	members, _ := body.(map[string]any)
	if isEmpty(members["error"]) {
		return false
	}
	return hasOnlyEnvelope(members)
}

// IsNotice reports whether a body is null, or has a "message" and no data, as a maintenance page in JSON has.
// It does not say that it is an error, so it may be a target's way to say that nothing is there.
func IsNotice(body any) bool {
	members, _ := body.(map[string]any)
	return body == nil || members["message"] != nil && hasOnlyEnvelope(members)
}

func hasOnlyEnvelope(members map[string]any) bool {
	for name := range members {
		isRequestID := name == "id" && members["jsonrpc"] != nil
		if !isRequestID && !slices.Contains(errorEnvelope, plainName(name)) {
			return false
		}
	}
	return true
}
