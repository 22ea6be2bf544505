package client

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/writeproof/writeproof/client/wire"
)

// ForUser returns a client that acts for one end user, or with "" for none. It puts that user into each
// intent and request, and refuses one that names another. It shares all else with c, and is cheap to make.
func (c *Client) ForUser(user string) (*Client, error) {
	if user != "" {
		if err := wire.CheckUser(user); err != nil {
			return nil, err
		}
	}
	forUser := *c
	forUser.user = user
	return &forUser, nil
}

// prepare checks an intent, and returns it with the client's user.
func (c *Client) prepare(target string, intent []byte) ([]byte, error) {
	err := checkIntent(target, intent)
	if err != nil || c.user == "" {
		return intent, err
	}
	object := bytes.TrimSpace(withoutBOM(intent))
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(object, &fields) // checkIntent has seen that it is an object
	if given, ok := fields["user"]; ok {
		var user string
		if json.Unmarshal(given, &user) != nil || user != c.user {
			return nil, fmt.Errorf("%w: its user is not the one that this client acts for", ErrUnsendable)
		}
		return intent, nil
	}
	// The other bytes are left alone, so that numbers keep their digits.
	user, _ := marshal(c.user) // a string always encodes
	withUser := append([]byte(`{"user":`), user...)
	if len(fields) > 0 {
		withUser = append(withUser, ',')
	}
	withUser = append(withUser, object[1:]...)
	return withUser, checkIntent(target, withUser)
}
