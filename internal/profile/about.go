package profile

// About is what an operation tells its callers.
type About struct{}

func readAbout(_ map[string]node) About { return About{} }
