package wire

import (
	"errors"
	"fmt"
	"unicode/utf8"
)

// MaxUserBytes limits the id of an end user.
const MaxUserBytes = 255

// UserHeader names the end user of an HTTP request.
const UserHeader = "Writeproof-User"

// CheckUser says why a text cannot be the id of an end user. Ids are compared byte for byte.
func CheckUser(user string) error {
	if user == "" || len(user) > MaxUserBytes {
		return fmt.Errorf("the user has %d bytes, and must have 1 to %d", len(user), MaxUserBytes)
	}
	if !utf8.ValidString(user) {
		return errors.New("the user is not UTF-8")
	}
	return nil
}
