package test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/writeproof/writeproof/test/rig"
)

// crudDocument has five operations for each of so many resources. Members gives the further properties of one.
func crudDocument(resources int, members func(resource int) string) string {
	var paths, schemas []string
	for i := range resources {
		one := fmt.Sprintf(`{"$ref":"#/components/schemas/R%d"}`, i)
		content := `{"content":{"application/json":{"schema":%s}}}`
		body, list := fmt.Sprintf(content, one), fmt.Sprintf(content, `{"type":"array","items":`+one+`}`)
		paths = append(paths, fmt.Sprintf(`"/r%ds":{"get":{"responses":{"200":%s}},"post":{"requestBody":%s,"responses":{"201":%[3]s}}},`+
			`"/r%[1]ds/{id}":{"get":{"responses":{"200":%[3]s}},"patch":{"requestBody":%[3]s,"responses":{"200":%[3]s}},"delete":{}}`, i, list, body))
		schemas = append(schemas, fmt.Sprintf(`"R%d":{"properties":{"id":{"type":"integer"},"name":{"type":"string"}%s}}`, i, members(i)))
	}
	return `{"openapi":"3.0.3","paths":{` + strings.Join(paths, ",") + `},"components":{"schemas":{` + strings.Join(schemas, ",") + `}}}`
}

func repeated(n int, format string) string {
	var out strings.Builder
	for i := range n {
		fmt.Fprintf(&out, format, i)
	}
	return out.String()
}

// BenchmarkDraftOfALargeDocument reports the CPU time and the peak memory of "init", and of "check" on its draft.
func BenchmarkDraftOfALargeDocument(b *testing.B) {
	described := repeated(25, `,"f%d":{"type":"string","description":"`+strings.Repeat("Some words about it. ", 6)+`"}`)
	everyOther := repeated(61, `,"p%d":{"$ref":"#/components/schemas/R%[1]d"}`)
	for _, c := range []struct{ name, document string }{
		{"large", crudDocument(2000, func(int) string { return described })},
		{"cyclic", crudDocument(61, func(int) string { return everyOther })},
	} {
		r := rig.NewFolder(b)
		file := r.WriteFile("api.json", c.document)
		for _, args := range [][]string{{"init", "--force", "--name", "api", "--openapi", file, "--base-url", "http://127.0.0.1:1"}, {"check"}} {
			b.Run(c.name+"/"+args[0], func(b *testing.B) {
				var seconds, megabytes float64
				for b.Loop() {
					cmd := r.Command(b.Context(), args...)
					rig.Check(b, cmd.Run())
					seconds = max(seconds, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds())
					megabytes = max(megabytes, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)*1024/1e6)
				}
				b.ReportMetric(seconds, "CPU-s")
				b.ReportMetric(megabytes, "peak-MB")
				b.ReportMetric(float64(len(c.document))/1e6, "document-MB")
			})
		}
	}
}
