package canon

// MapScalars copies a JSON value, with other names for its members and other scalars.
func MapScalars(value any, rename func(string) string, replace func(any) any) any {
	switch value := value.(type) {
	case map[string]any:
		copied := make(map[string]any, len(value))
		for name, member := range value {
			copied[rename(name)] = MapScalars(member, rename, replace)
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		for i, item := range value {
			copied[i] = MapScalars(item, rename, replace)
		}
		return copied
	}
	return replace(value)
}
