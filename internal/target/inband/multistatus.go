package inband

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	partFailed      = "a part of it failed"
	partsUnreadable = "its parts cannot be read"
)

// No standard says how a 207 in JSON reports on its parts. These are the usual names, in lower case and
// without "_" or "-". They are many, since a wrong guess of failure only costs a review.
var (
	statusNames  = []string{"status", "statuscode", "code", "httpstatus", "httpstatuscode", "httpcode", "responsecode", "state", "result", "outcome"}
	successNames = []string{"ok", "success", "successful", "succeeded", "issuccess"}
	failureName  = regexp.MustCompile(`^(num|has|is|total)?(error|errored|fail|failed|failure|rejected|unprocessed)s?(count|code|message|items|records|ids)?$`)
	failureWord  = regexp.MustCompile(`(?i)^(partial(ly)?|error(ed)?|fail(ed|ure)?|rejected|invalid|denied|forbidden|conflict|not.?found)($|[^a-z])`)
	statusLine   = regexp.MustCompile(`^\s*(?:HTTP/\S+\s+)?([1-5]\d\d)(?:\s|$)`)
	separators   = strings.NewReplacer("_", "", "-", "")
)

// hasFailedPart searches the JSON of a 207, at any depth.
func hasFailedPart(value any) bool {
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, isFailedItem)
	case map[string]any:
		for name, member := range value {
			if reportsFailure(plainName(name), member) || hasFailedPart(member) {
				return true
			}
		}
	}
	return false
}

// isFailedItem believes a part's own status of success. What such a part holds is the resource, which
// may well have a member such as "state": "failed".
func isFailedItem(item any) bool {
	members, _ := item.(map[string]any)
	status := httpStatus(members["status"])
	if status/100 == 2 && status != http.StatusMultiStatus {
		return failedObject(item, nil) != ""
	}
	return hasFailedPart(item)
}

func plainName(name string) string { return separators.Replace(strings.ToLower(name)) }

func reportsFailure(name string, value any) bool {
	switch {
	case slices.Contains(statusNames, name):
		text, _ := value.(string)
		return httpStatus(value) >= 300 || failureWord.MatchString(text)
	case slices.Contains(successNames, name):
		return value == false
	}
	return failureName.MatchString(name) && !isEmpty(value)
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case []any:
		return len(value) == 0
	case map[string]any:
		return len(value) == 0
	}
	return value == nil || value == false || value == "" || fmt.Sprint(value) == "0"
}

// httpStatus reads 422, "422" and "HTTP/1.1 422 Unprocessable Content". It gives zero for anything else.
func httpStatus(value any) int {
	switch value.(type) {
	case nil, []any, map[string]any:
		return 0
	}
	match := statusLine.FindStringSubmatch(fmt.Sprint(value))
	if match == nil {
		return 0
	}
	status, _ := strconv.Atoi(match[1]) // it is three digits
	return status
}

// failedXMLPart reads the status elements of a WebDAV multistatus (RFC 4918, section 13).
func failedXMLPart(text string, allowNotFound bool) string {
	decoder := xml.NewDecoder(strings.NewReader(text))
	// A status line is ASCII in whatever charset the document declares.
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	isXML := false
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) && isXML {
			return ""
		} else if err != nil {
			return partsUnreadable
		}
		element, isStart := token.(xml.StartElement)
		isXML = isXML || isStart
		if !isStart || element.Name.Local != "status" {
			continue
		}
		var line string
		if err := decoder.DecodeElement(&line, &element); err != nil {
			return partsUnreadable
		}
		status := httpStatus(line)
		if status >= 300 && (status != http.StatusNotFound || !allowNotFound) {
			return partFailed
		}
	}
}
