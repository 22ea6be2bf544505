//go:build services

package services

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/writeproof/writeproof/test/rig"
)

// followDeploy gives the page's commands to the real Docker Compose and kubectl. The engine and the API server
// are stand-ins, so no container runs. test/manifests checks what the files say.
func followDeploy(t *testing.T, page string, repo repository) {
	r := rig.NewFolder(t)
	r.Check(os.CopyFS(r.Dir, os.DirFS(filepath.Join(rig.Root(), "deploy"))))
	r.MustRun("init", "--profile", "gitea", "--force")
	r.WriteFile("worker.env", strings.Join(repo.env(repo.url), "\n"))
	g := r.Guide(page)

	// .ci/install-deploy installs the programs. Compose is the same program with or without "docker" before it.
	tools := installed(t, filepath.Join(rig.Must(os.UserCacheDir()), "writeproof-ci", "deploy", "bin"))
	docker := r.WriteFile("bin/docker", "#!/bin/sh\n[ \"$1\" = compose ] && shift && exec docker-compose \"$@\"\n")
	r.Check(os.Chmod(docker, 0o700))
	g.PrependPath(filepath.Dir(docker), tools)

	g.Export(repo.env(repo.url)...)
	followCompose(r, g)
	followKubernetes(r, g)
}

var composeExec = regexp.MustCompile(`^docker compose exec (\S+) (.*)`)

func followCompose(r *rig.Rig, g *rig.Guide) {
	// Compose turns to the engine only once it has accepted its arguments and its files.
	const refusal = "this stands in for the engine"
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if path.Base(request.URL.Path) != "_ping" {
			http.Error(w, refusal, http.StatusNotImplemented)
		}
	}))
	defer engine.Close()
	g.Export("DOCKER_HOST=tcp://"+engine.Listener.Addr().String(), "DOCKER_CONTEXT=", "DOCKER_CONFIG=", "DOCKER_TLS_VERIFY=", "DOCKER_CERT_PATH=")

	// This stands for the worker in the container, whose data folder is also in its working folder.
	g.StartWorker()
	for line := range strings.Lines(g.Next("sh")) {
		if !strings.HasPrefix(line, "docker ") {
			g.Shell(line)
			continue
		}
		rig.Contains(r.T, "what "+line+" prints", g.Shell("! "+line), refusal)
		inside := composeExec.FindStringSubmatch(line)
		if inside != nil {
			g.Shell("docker compose config --quiet " + inside[1])
			g.Shell(inside[2])
		}
	}
	mode := rig.Must(os.Stat(filepath.Join(r.Dir, "writeproof.yaml"))).Mode()
	rig.Equal(r.T, "the container's user can read writeproof.yaml", mode&0o004 != 0, true)
}

const kubeconfig = `{"apiVersion": "v1", "kind": "Config", "current-context": "test",
 "contexts": [{"name": "test", "context": {"cluster": "test"}}], "clusters": [{"name": "test", "cluster": {"server": %q}}]}`

func followKubernetes(r *rig.Rig, g *rig.Guide) {
	api := &apiServer{created: map[string]string{}}
	server := httptest.NewServer(api)
	defer server.Close()
	g.Export("KUBECONFIG=" + r.WriteFile("kubeconfig", fmt.Sprintf(kubeconfig, server.URL)))

	printed := g.Run()
	// kubernetes.yaml names the first two.
	for _, object := range []string{"configmap", "secret", "service", "statefulset.apps"} {
		rig.Contains(r.T, "what kubectl prints", printed, object+"/writeproof created")
	}
	rig.Contains(r.T, "the ConfigMap", api.received("configmaps"), r.ReadFile("writeproof.yaml"))
	rig.Contains(r.T, "the Secret", api.received("secrets"), "GITEA_TOKEN")
	rig.Contains(r.T, "the StatefulSet", api.received("statefulsets"), `"configMap":{"name":"writeproof"}`)
	rig.Contains(r.T, "the StatefulSet", api.received("statefulsets"), `"secretRef":{"name":"writeproof"}`)
}

// apiServer is as much of Kubernetes as kubectl needs to create objects. It validates nothing.
type apiServer struct {
	mu sync.Mutex
	// created has the last object that was sent to each collection.
	created map[string]string
}

// discovery tells kubectl which kinds there are.
var discovery = map[string]string{
	"/api":          `{"versions": ["v1"]}`,
	"/apis":         `{"groups": [{"name": "apps", "versions": [{"groupVersion": "apps/v1", "version": "v1"}]}]}`,
	"/api/v1":       `{"groupVersion": "v1", "resources": [{"name": "services", "kind": "Service", "namespaced": true}]}`,
	"/apis/apps/v1": `{"groupVersion": "apps/v1", "resources": [{"name": "statefulsets", "kind": "StatefulSet", "namespaced": true}]}`,
	"/openapi/v2":   "",
}

func (s *apiServer) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	answer, known := discovery[request.URL.Path]
	switch {
	case known:
		w.Header().Set("Content-Type", "application/json")
	case request.Method == http.MethodPost:
		answer = string(rig.Must(io.ReadAll(request.Body)))
		s.mu.Lock()
		s.created[path.Base(request.URL.Path)] = answer
		s.mu.Unlock()
		w.Header().Set("Content-Type", request.Header.Get("Content-Type"))
		w.WriteHeader(http.StatusCreated)
	default:
		w.WriteHeader(http.StatusNotFound)
	}
	_, _ = io.WriteString(w, answer) // kubectl reports an answer that is cut short.
}

func (s *apiServer) received(collection string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.created[collection]
}
