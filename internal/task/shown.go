package task

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
)

// Snapshot is the state of a resource as short digests, one for each part of it. It holds none of the
// resource's text. It is nil if the resource was not read.
type Snapshot map[string]string

// ComparedPart is the part of a Snapshot that stands for the fields which the write sends and the
// profile compares. Only the target package knows what the other parts stand for.
const ComparedPart = "compared"

// AbsentSnapshot is the state of a resource that does not exist.
func AbsentSnapshot() Snapshot { return Snapshot{ComparedPart: "absent"} }

// changes lists the parts in which two snapshots differ.
func (s Snapshot) changes(other Snapshot) (parts []string) {
	all := Snapshot{}
	maps.Copy(all, s)
	maps.Copy(all, other)
	for _, part := range slices.Sorted(maps.Keys(all)) {
		if s[part] != other[part] {
			parts = append(parts, part)
		}
	}
	return parts
}

// Shown is what a person approves. What they were not shown is left empty.
type Shown struct {
	// Request is a digest of the write request.
	Request string `json:"request,omitempty"`
	// Resource is the resource of an update or a delete.
	Resource Snapshot `json:"resource,omitempty"`
}

// coversRequest reports whether the request with that digest is the one that was shown. A digest ends in
// a dot and a part for the headers. Format 2 records it without that part, and format 1 not at all.
func (s Shown) coversRequest(digest string) bool {
	withoutHeaders, _, _ := strings.Cut(digest, ".")
	return s.Request == digest || s.Request == withoutHeaders || s.Request == ""
}

// covers reports whether an approval of s allows a send of now, if some parts of the resource do not
// count. If now has no resource, only the request is judged.
func (s Shown) covers(now Shown, ignored []string) bool {
	if !s.coversRequest(now.Request) {
		return false
	}
	if now.Resource == nil {
		return true
	}
	counts := func(part string) bool { return !slices.Contains(ignored, part) }
	return s.Resource != nil && !slices.ContainsFunc(s.Resource.changes(now.Resource), counts)
}

// maxShownBytes bounds the text of a Shown, which is kept in the task for each approver.
const maxShownBytes = 6 << 10

var errBadShown = errors.New("what was shown to the approver cannot be read: look at the task again")

// Text is the form in which a Shown goes through a page or a file. It is empty if nothing was shown.
func (s Shown) Text() string {
	if s.Request == "" && s.Resource == nil {
		return ""
	}
	data, _ := json.Marshal(s) // strings and maps of them always have a JSON form
	return base64.RawURLEncoding.EncodeToString(data)
}

// ParseShown is the inverse of Text.
func ParseShown(text string) (Shown, error) {
	var s Shown
	if text == "" {
		return s, nil
	}
	data, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(text) > maxShownBytes || json.Unmarshal(data, &s) != nil {
		return Shown{}, errBadShown
	}
	return s, nil
}
