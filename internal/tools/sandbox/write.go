package sandbox

import (
	"crypto/sha256"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	jsonv1 "github.com/go-json-experiment/json/v1"
)

// scopedKey is an idempotency key with as much of its context as the behavior counts.
type scopedKey struct{ key, account, operation string }

// keyUse is what is remembered under a key.
type keyUse struct {
	at      time.Time
	request digest
	entry   *entry
	result  revision
}

// write carries out a create, an update or a delete.
func (x *Exchange) write(account string) Answer {
	fields, ok := x.fields()
	if !ok {
		return refusal(http.StatusBadRequest, "the body must be a JSON object")
	}
	a, keys := x.api, x.behavior.Keys
	keyed := keys.HonoredFor > 0 && x.Key != ""
	key, request := x.scopedKey(account), sha256.Sum256(append([]byte(x.Method+" "+x.URL.Path+"\n"), x.Body...))

	a.mu.Lock()
	defer a.mu.Unlock()
	if use, known := a.keys[key]; keyed && known && time.Since(use.at) < keys.HonoredFor {
		switch {
		case use.request == request || keys.ChangedBody == DropChanged:
			return x.deduplicated(use.entry, use.result)
		case keys.ChangedBody == RefuseChanged:
			return refusal(http.StatusUnprocessableEntity, "this idempotency key was used for another request")
		}
	}
	if keyed && keys.RaceWindow > 0 {
		a.mu.Unlock()
		x.Sleep(keys.RaceWindow)
		a.mu.Lock()
	}
	answer, e := x.apply(fields)
	if keyed && e != nil {
		a.keys[key] = keyUse{at: time.Now(), request: request, entry: e, result: e.latest()}
		if answer.Status == http.StatusCreated {
			e.key = key
		}
	}
	return answer
}

func (x *Exchange) scopedKey(account string) scopedKey {
	key := scopedKey{key: strings.Trim(x.Key, `"`)}
	if x.behavior.Keys.PerAccount {
		key.account = account
	}
	if x.behavior.Keys.PerOperation {
		key.operation = string(x.Kind) + " " + string(x.Collection)
	}
	return key
}

// fields is the request's body as it will be stored.
func (x *Exchange) fields() (Fields, bool) {
	if x.Kind == Delete {
		return nil, true
	}
	var fields Fields
	if jsonv1.Unmarshal(x.Body, &fields) != nil || fields == nil {
		return nil, false
	}
	if rewrite := x.behavior.Rewrite; rewrite != (Rewrite{}) {
		for name := range fields {
			if text := fields.Text(name); text != "" {
				fields[name] = encode(rewrite.apply(text))
			}
		}
	}
	return fields, true
}

// apply makes the change, under the API's lock. The entry is nil if the request was refused.
func (x *Exchange) apply(fields Fields) (Answer, *entry) {
	a, now := x.api, time.Now()
	c := a.collections[x.Collection]
	e := c.live(x.ID)
	ifMatch := x.Header.Get("If-Match")
	switch {
	case x.Kind == Create && e != nil:
		return refusal(http.StatusPreconditionFailed, "this id is taken"), nil
	case x.Kind == Create && x.ID != "":
		return x.applied(http.StatusCreated, c.create(x.ID, fields, now))
	case x.Kind == Create:
		if x.behavior.DedupContent {
			if same := c.byContent[fields.digest()]; same != nil {
				return x.deduplicated(same, same.latest()), same
			}
		}
		return x.applied(http.StatusCreated, c.create(a.nextID(x.Collection), fields, now))
	case e == nil:
		return notFound(), nil
	case x.behavior.EnforceIfMatch && ifMatch != "" && ifMatch != "*" && ifMatch != etag(e.latest().version):
		return refusal(http.StatusPreconditionFailed, "the version has changed"), nil
	case x.Kind == Update:
		c.update(e, fields, now)
		return x.applied(http.StatusOK, e)
	default:
		c.revise(e, nil, now)
		if x.behavior.Keys.ForgetOnDelete && a.keys[e.key].entry == e {
			delete(a.keys, e.key)
		}
		return x.applied(http.StatusNoContent, e)
	}
}

func (x *Exchange) applied(status int, e *entry) (Answer, *entry) {
	x.record(Applied, e)
	if status == http.StatusNoContent {
		return Answer{Status: status}, e
	}
	return resourceAnswer(status, e.show(e.latest()), e.latest()), e
}

func (x *Exchange) deduplicated(e *entry, result revision) Answer {
	x.record(Deduplicated, e)
	shown := e.show(result)
	if x.behavior.Flag == FlagInField {
		shown["deduplicated"] = json.RawMessage("true")
	}
	answer := resourceAnswer(http.StatusOK, shown, result)
	if x.behavior.Flag == FlagInHeader {
		answer.Header.Set(FlagHeader, "true")
	}
	return answer
}

func (x *Exchange) record(effect Effect, e *entry) {
	line := &x.api.writes[x.line]
	line.Effect, line.Resource = effect, e.id
}
