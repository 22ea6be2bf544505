package test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"testing"

	"github.com/writeproof/writeproof/test/rig"
)

// shopDocument has what Gitea's document lacks: an id in Location, a list with a filter, a free-form map and a job.
const shopDocument = `
openapi: 3.1.0
paths:
  /products:
    get:
      parameters: [{name: sku, in: query, schema: {type: string}}]
      responses: {200: {content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Product"}}}}}}
    post:
      operationId: add
      requestBody: &product {content: {application/json: {schema: {$ref: "#/components/schemas/Product"}}}}
      responses: {201: {headers: {Location: {schema: {type: string}}}}}
  /products/{id}:
    get: {responses: {200: *product}}
    patch:
      operationId: edit
      requestBody: *product
      responses: {202: {content: {application/json: {schema: {properties: {job_id: {type: string}}}}}}}
  /jobs/{id}:
    get: {responses: {200: {content: {application/json: {schema: {properties: {state: {type: string, enum: [running, completed, failed]}}}}}}}}
components:
  schemas:
    Product: {properties: {id: {type: string, readOnly: true}, sku: {type: string}, labels: {type: object}}}
`

type product struct {
	ID     string            `json:"id"`
	SKU    string            `json:"sku"`
	Labels map[string]string `json:"labels"`
}

// serveShop stores the product "lost" and then drops the connection. It merges the labels of an edit.
func serveShop(t *testing.T) (url string, stored func() int) {
	var mu sync.Mutex
	products, mux := map[string]*product{}, http.NewServeMux()
	handle := func(pattern string, respond func(http.ResponseWriter, *http.Request) any) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			_ = json.NewEncoder(w).Encode(respond(w, r))
		})
	}
	handle("POST /products", func(w http.ResponseWriter, r *http.Request) any {
		n := len(products) + 1
		p := &product{ID: fmt.Sprint("p ", n)}
		_ = json.NewDecoder(r.Body).Decode(p)
		if products[p.ID] = p; p.SKU == "lost" {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Location", fmt.Sprintf("/products/p%%20%d", n))
		w.WriteHeader(http.StatusCreated)
		return nil
	})
	handle("GET /products", func(http.ResponseWriter, *http.Request) any {
		all := []*product{} // it ignores the filter
		for _, p := range products {
			all = append(all, p)
		}
		return all
	})
	handle("GET /products/{id}", func(_ http.ResponseWriter, r *http.Request) any { return products[r.PathValue("id")] })
	handle("PATCH /products/{id}", func(w http.ResponseWriter, r *http.Request) any {
		_ = json.NewDecoder(r.Body).Decode(products[r.PathValue("id")])
		w.WriteHeader(http.StatusAccepted)
		return map[string]string{"job_id": "j1"}
	})
	handle("GET /jobs/j1", func(http.ResponseWriter, *http.Request) any { return map[string]string{"state": "completed"} })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL, func() int {
		mu.Lock()
		defer mu.Unlock()
		return len(products)
	}
}

func TestDraftRunsWithoutAnEdit(t *testing.T) {
	t.Parallel()
	url, stored := serveShop(t)
	r := rig.New(t)
	r.MustRun("init", "--name", "shop", "--openapi", r.WriteFile("shop.yaml", shopDocument), "--base-url", url)
	r.MustRun("check")
	r.Start(rig.Setup{Config: []string{r.ReadFile(filepath.Join(r.Dir, "writeproof.yaml"))}})
	agent := r.NewAgent("writer", "shop")

	v := agent.ExpectSubmit(`{"key": "a", "operation": "add", "body": {"sku": "a", "labels": {"size": "S"}}}`, "confirmed/written compared=labels,sku")
	rig.Equal(t, "the id", v.Resource.ID, "p 1")
	agent.ExpectSubmit(`{"key": "b", "operation": "add", "body": {"sku": "lost"}}`, "confirmed/recovered content=match")
	agent.ExpectSubmit(`{"key": "c", "operation": "add", "body": {"sku": "a", "labels": {"size": "S"}}}`, "conflict/possible_duplicate sends=0")
	agent.ExpectSubmit(`{"key": "d", "operation": "add", "body": {"sku": "a", "labels": {"size": "L"}}}`, "confirmed/written") // no guess skips a write
	rig.Equal(t, "the number of products", stored(), 3)

	v = agent.ExpectSubmit(`{"key": "e", "operation": "edit", "params": {"id": "p 1"}, "body": {"labels": {"color": "red"}}}`, "confirmed/written compared=labels")
	rig.Contains(t, "the evidence", rig.JSON(v.Evidence), `"step":"job"`)
	rig.Equal(t, "what was not checked", len(v.Unchecked), 0)
}
