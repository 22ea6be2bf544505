package demo

import (
	"cmp"
	"slices"

	"github.com/writeproof/writeproof/client/wire"
	"github.com/writeproof/writeproof/internal/api/report"
	"github.com/writeproof/writeproof/internal/tools/sandbox"
)

// Result is what became of every case, and of the chain.
type Result struct {
	Cases []Case `json:"cases"`
	Chain Chain  `json:"chain"`
}

// Case is one scenario, as each client came through it.
type Case struct {
	Name       string  `json:"name"`
	Title      string  `json:"title"`
	Story      string  `json:"story"`
	Plain      Outcome `json:"plain"`
	Writeproof Outcome `json:"writeproof"`
	// Proxy is the plain client's outcome through the proxy, if it has played the case there.
	Proxy *Outcome `json:"proxy,omitempty"`
}

// Outcome is what a client told its agent, and what the API's ledger shows.
type Outcome struct {
	// Reports has one entry for each write that the agent asked for, in the order of their ends.
	Reports []Report `json:"reports"`
	// Sends counts the write requests that reached the API.
	Sends    int `json:"sends"`
	Posts    int `json:"posts"`
	Comments int `json:"comments"`
	// Harm is empty if the API holds what it should and the agent was told the truth.
	Harm Harm `json:"harm,omitempty"`
}

// Report is what a client told its agent about one write.
type Report struct {
	Says       string        `json:"says"`
	Success    bool          `json:"success"`
	HTTPStatus int           `json:"http_status,omitempty"`
	Verdict    *wire.Verdict `json:"verdict,omitempty"`

	write   write
	failure error
}

// Harm is what went wrong.
type Harm string

// What can go wrong.
const (
	Duplicate   Harm = "duplicate"   // the same thing is there more than once
	Dropped     Harm = "dropped"     // a write was called a success, and is not there
	Unreported  Harm = "unreported"  // a write is there, and was not called a success
	Overwritten Harm = "overwritten" // somebody else's text is gone
	Unapproved  Harm = "unapproved"  // an announcement is out, and nobody approved it
)

func reportOf(v wire.Verdict) Report {
	return Report{Says: report.State(v), Success: v.Status == wire.Confirmed, Verdict: &v}
}

func (o Outcome) failure() (err error) {
	for _, r := range o.Reports {
		err = cmp.Or(err, r.failure)
	}
	return err
}

// judge holds the reports against the ledger. It does not know which client made them.
func judge(api *sandbox.API, reports []Report, keep string) Outcome {
	posts, comments := api.Resources(sandbox.Posts), api.Resources(sandbox.Comments)
	o := Outcome{Reports: reports, Sends: len(api.Writes()), Posts: len(posts), Comments: len(comments)}
	holds := func(c sandbox.Collection, text string) bool {
		return slices.ContainsFunc(api.Resources(c), func(r sandbox.Resource) bool { return r.Fields.Text("markdown") == text })
	}
	switch {
	case len(posts) > 1 || len(comments) > 1: // no case asks for two of a kind
		o.Harm = Duplicate
	case keep != "" && !holds(sandbox.Posts, keep):
		o.Harm = Overwritten
	}
	for _, r := range reports {
		switch there := holds(r.write.collection(), r.write.text); {
		case there && r.write.operation == "announce":
			o.Harm = cmp.Or(o.Harm, Unapproved)
		case r.Success && !there:
			o.Harm = cmp.Or(o.Harm, Dropped)
		case !r.Success && there:
			o.Harm = cmp.Or(o.Harm, Unreported)
		}
	}
	return o
}

// Harmed counts the cases in which each client did harm.
func (r Result) Harmed() (plain, writeproof int) {
	for _, c := range r.Cases {
		if c.Plain.Harm != "" {
			plain++
		}
		if c.Writeproof.Harm != "" || c.Proxy != nil && c.Proxy.Harm != "" {
			writeproof++
		}
	}
	return plain, writeproof
}
