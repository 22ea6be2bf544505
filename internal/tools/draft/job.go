package draft

import (
	"fmt"
	"slices"
	"strings"
)

var (
	jobWords     = []string{"job", "jobs", "task", "tasks", "operation", "operations"}
	doneStates   = []string{"succeeded", "success", "successful", "done", "completed", "complete", "finished"}
	failedStates = []string{"failed", "failure", "error", "errored", "canceled", "cancelled", "aborted"}
)

// These match a state in lower case, in any of its spellings.
const (
	failedPattern  = `fail|error|cancel|abort|reject|^fault|timed?.?out`
	runningPattern = `running|pending|queue|accepted|started|starting|processing|progress|waiting|scheduled|submitted|received|retry|executing|working`
)

// job is how a draft finds the job that a write has started, and reads it.
type job struct{ id, header, path, state, resourceID, why string }

// addJob drafts a job for a write whose response names one, in its body or in a header.
func (a *api) addJob(o *operation, w *endpoint) {
	j, ok := a.describedJob(w)
	if !ok {
		j, ok = addressedJob(w)
	}
	if !ok {
		return
	}
	if o.id.value == j.id && j.id != "" { // it is the job's id, not the resource's
		o.id = guess{}
		if o.read != nil && j.resourceID == "" && o.lookup == nil {
			o.read, o.compare, o.unverified = nil, nil, "the job does not say what it made."
		}
	}
	o.job = pair("job", mapping(
		pair("id", text(j.id)), pair("header", text(j.header)), pair("path", text(j.path)),
		pair("state", scalar(j.state)), pair("resource_id", text(j.resourceID)),
	)).commented("Guess: " + j.why)
}

// describedJob finds the GET of the document that reads the write's job.
func (a *api) describedJob(w *endpoint) (job, bool) {
	header := jobHeader(w)
	if w.responseFor("202") == nil && header == "" {
		return job{}, false
	}
	nearestFirst := slices.SortedStableFunc(slices.Values(a.jobs), func(x, y *endpoint) int { return sharedPrefix(w, y) - sharedPrefix(w, x) })
	for _, get := range nearestFirst {
		j := job{id: jobID(w, get), state: jobState(get), why: "the write starts a job, and " + get.String() + " says how it ended."}
		if j.id == "" && header != "" {
			j.id = lastOfHeader(header)
		}
		if field := get.response.find("resource_id"); field != "" {
			j.resourceID = jqPath(".", field)
		}
		variables, ok := variablesFor(w, get)
		needsQuery := slices.ContainsFunc(get.parametersIn("query"), isRequired)
		switch {
		case ok && j.id != "" && (header == "" || !needsQuery):
			variables[len(variables)-1] = "job"
			j.path = get.template(variables)
			return j, true
		case header == "" && w.hasResponseHeader("202", "Location") && len(stateField(get).enum) > 0:
			j.id = ""
			return j, true
		}
	}
	return job{}, false
}

// addressedJob reads a job at the address in a header, with the states that most APIs have.
func addressedJob(w *endpoint) (job, bool) {
	const state = ".status? // .state? // null"
	if header := jobHeader(w); header != "" && !hasWord(header, "id") {
		return job{header: header, state: usualStates(state), why: header + " is the address of a job, whose status says how it ended."}, true
	}
	// Location may as well be the address of the resource. So whatever is no known state of a job ends the wait.
	j := job{
		state: fmt.Sprintf(`%s | tostring | ascii_downcase | if test(%s) then "failed" elif $status == 202 or test(%s) then "running" else "done" end`,
			state, jqString(failedPattern), jqString(runningPattern)),
		why: "the Location of a 202 is the address of a job, whose status says how it ended.",
	}
	return j, w.hasResponseHeader("202", "Location")
}

// jobHeader gives the header of a success, other than Location, that has the id or the address of a job.
func jobHeader(w *endpoint) string {
	for _, status := range []string{"202", "201", "200"} {
		for _, name := range w.responseHeaders(status) {
			aboutJob := hasWord(name, jobWords...) || status == "202" && hasWord(name, "status", "monitor", "poll", "polling", "content")
			isAddress := hasWord(name, "location", "url", "uri", "link", "async")
			if aboutJob && (isAddress || status == "202" && hasWord(name, "id")) {
				return name
			}
		}
	}
	return ""
}

func stateField(get *endpoint) place {
	resource := unwrap(get.response, get.noun())
	return resource.member(resource.find(stateNames...))
}

// jobState gives the expression for the state of the job that a GET reads, or nothing if it reads no job.
func jobState(get *endpoint) string {
	if !get.isItem() || !slices.Contains(jobWords, get.noun()) {
		return ""
	}
	field := stateField(get)
	if !field.is("string") {
		return ""
	} else if len(field.enum) == 0 {
		return usualStates(field.path)
	}
	var done, failed []string
	for _, value := range field.enum {
		switch state, _ := value.(string); {
		case slices.Contains(doneStates, strings.ToLower(state)):
			done = append(done, state)
		case slices.Contains(failedStates, strings.ToLower(state)):
			failed = append(failed, state)
		}
	}
	// Without a state for failure, "completed" only says that the job has ended.
	if len(done) == 0 || len(failed) == 0 {
		return ""
	}
	return stateOf(field.path, done, failed)
}

func usualStates(field string) string {
	return stateOf(field+" | tostring | ascii_downcase", doneStates, failedStates)
}

func stateOf(field string, done, failed []string) string {
	return fmt.Sprintf(`%s | if IN(%s) then "done" elif IN(%s) then "failed" else "running" end`, field, jqList(done), jqList(failed))
}

// jobID finds the job's id in the write's 202: a field such as taskUid, or the id of a response that is the job itself.
func jobID(w, get *endpoint) string {
	response := w.responseFor("202")
	if response == nil || len(response.Content) == 0 {
		return ""
	}
	_, media := pickMedia(response.Content)
	accepted, noun := unwrap(shapeOf(media.Schema), get.noun()), strings.TrimSuffix(get.noun(), "s")
	field := accepted.find(noun+"_id", noun+"_uid", noun)
	if field == "" && accepted.schema == unwrap(get.response, get.noun()).schema {
		field = accepted.find("id", "uid")
	}
	if field == "" {
		return ""
	}
	return accepted.member(field).path
}
