package draft

import "slices"

const (
	// maxEndpoints is the most operations and queries in one draft.
	maxEndpoints = 20_000
	// roomyBodies is up to how many bodies each schema gets all the room. Beyond that it gets ever less, so that the schemas
	// together shrink as the rest of the draft grows.
	roomyBodies        = 300
	leastSchemaBytes   = 256
	allDescriptions    = 2 << 20
	allDescribedParams = 30_000
	allCompared        = 80_000
)

// room is how much each operation may take of a draft. That of a very large document would otherwise be too large
// for a worker to read, and slow to load.
type room struct {
	schemaBytes, descriptionBytes int
	// describedParams is how many params keep their descriptions. Some lists have hundreds of filters.
	describedParams int
	compared        int
}

func roomFor(endpoints []*endpoint) room {
	all, bodies := max(len(endpoints), 1), 1
	for _, e := range endpoints {
		if e.RequestBody != nil {
			bodies++
		}
	}
	share := min(1, float64(roomyBodies)/float64(bodies))
	return room{
		schemaBytes:      max(int(maxSchemaBytes*share*share), leastSchemaBytes),
		descriptionBytes: min(maxDescriptionBytes, allDescriptions/all),
		describedParams:  min(60, allDescribedParams/all),
		compared:         min(maxComparedPairs, allCompared/bodies),
	}
}

// limitCompare keeps so many of the compared fields, the required ones first. A verdict names the others as unchecked.
func (o *operation) limitCompare(w *endpoint, limit int) {
	if len(o.compare) <= limit {
		return
	}
	isOptional := func(c comparison) bool { return len(c.from.members) == 0 || !w.body().requiresAll(c.from.members) }
	required := slices.DeleteFunc(slices.Clone(o.compare), isOptional)
	optional := slices.DeleteFunc(o.compare, func(c comparison) bool { return !isOptional(c) })
	o.compare = append(required, optional...)[:limit]
	if len(required) == 0 {
		o.sometimesUnverified = noneCompared
	}
}
