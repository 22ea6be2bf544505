package target

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"hash"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/writeproof/writeproof/internal/strategies"
	"github.com/writeproof/writeproof/internal/task"
	"github.com/writeproof/writeproof/internal/task/canon"
)

// This file makes the digests of what an approval covers.

// RequestDigest identifies the write's method, address, body and headers, without credentials and $sent_at.
func (w *Write) RequestDigest() (string, error) {
	r, err := w.renderWrite(strategies.Known{SentAt: time.Unix(1e9, 0)})
	if err != nil {
		return "", err
	}
	request := canon.Sum([]any{w.base.Address, r.spec.Method, r.spec.Tool, r.path, r.query, string(r.spec.Encoding), r.value})
	return request + "." + w.op.WriteHeadersDigest(), nil
}

// maxSnapshotParts bounds a snapshot. In a resource with more values, several share a part.
const maxSnapshotParts = 128

// snapshot has a part for each single value in a resource, so that one which changes by itself can be
// told from the rest. Body is the response that remote was decoded from.
func snapshot(item strategies.Item, remote any, body []byte) task.Snapshot {
	if _, isText := remote.(string); isText {
		remote = canon.Sum(base64.StdEncoding.EncodeToString(body)) // the decoded text has lost any bytes that are not UTF-8
	}
	count := 0
	eachValue(remote, place{}, func(place, any) { count++ })

	hashes := map[string]hash.Hash{}
	eachValue(remote, place{}, func(at place, value any) {
		number := binary.BigEndian.Uint32(at[:])
		if count > maxSnapshotParts {
			number %= maxSnapshotParts
		}
		part := strconv.FormatUint(uint64(number), 36)
		if hashes[part] == nil {
			hashes[part] = sha256.New()
		}
		hashes[part].Write(canon.Append(at[:], value))
	})

	compared := sha256.Sum256([]byte(item.Comparison.Digest.Found))
	version := sha256.Sum256([]byte(strings.TrimPrefix(item.Resource.Version, "W/")))
	parts := task.Snapshot{task.ComparedPart: shortDigest(compared[:]), "_version": shortDigest(version[:])}
	for part, h := range hashes {
		parts[part] = shortDigest(h.Sum(nil))
	}
	return parts
}

func shortDigest(sum []byte) string { return base64.RawURLEncoding.EncodeToString(sum[:9]) }

// place is a digest of the path to a value.
type place [sha256.Size]byte

func (p place) below(step string) place { return sha256.Sum256(append(p[:], step...)) }

// eachValue visits the scalars and the empty collections in a JSON value, in a fixed order.
func eachValue(value any, at place, visit func(place, any)) {
	members, _ := value.(map[string]any)
	items, _ := value.([]any)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		eachValue(members[name], at.below("."+name), visit)
	}
	for i, item := range items {
		eachValue(item, at.below(strconv.Itoa(i)), visit)
	}
	if len(members) == 0 && len(items) == 0 {
		visit(at, value)
	}
}
