package draft

// draftedResult is the "result" of every drafted operation: the write's own response, without the credentials
// that it may issue. Where that response was lost or empty, it is the resource as it was read.
const draftedResult = "$response // . | redact_credentials"
