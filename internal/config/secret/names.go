package secret

import "regexp"

var (
	suspectWord    = regexp.MustCompile(`(?i)auth|token|key|secret|cookie|password|signature`)
	credentialWord = regexp.MustCompile(`(?i)credential|session|jwt|bearer|(^|[^a-z])(pass|passwd|pwd|pat)($|[^a-z])`)
	// A signed address, or a webhook's, is all that its holder needs.
	capabilityWord = regexp.MustCompile(`(?i)^sig$|webhook_?url$`)
	namingEnd      = regexp.MustCompile(`(?i)(^|[^a-z])(id|user|username|email|account|tenant|org|project|author|name|url|endpoint|(tenant|partition)[-_]?key)(\.\w+)?$`)
)

// IsCredential reports whether a header, a variable or a file of this name holds a credential, such as
// a token, rather than an identity, such as a tenant. In doubt it says no. Rotating the value then sends an
// unclear write to review, which is better than missing a change of account and doubling the write.
func IsCredential(name string) bool {
	return (suspectWord.MatchString(name) || credentialWord.MatchString(name)) && !namingEnd.MatchString(name)
}

// IsCapability reports whether a value of this name is an address, or a part of one, that is all that its holder needs.
func IsCapability(name string) bool { return capabilityWord.MatchString(name) }

// Suspected reports whether a value of this name may be a secret, and so must not be shown.
func Suspected(name string) bool {
	isFolder := name == "PWD" // the shell's, and no password
	return suspectWord.MatchString(name) || IsCapability(name) || IsCredential(name) && !isFolder
}
