// Package manifests checks the files in deploy/ with the parsers of the programs that read them. It is a module of its
// own, so that the worker does not depend on those. .ci/install-deploy installs the programs that it runs.
package manifests

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/linter"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func deployed(name string) []byte { return must(os.ReadFile(filepath.Join("../../deploy", name))) }

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

// image is what the other files have to agree with.
type image struct{ user, volume, port, config string }

// parseDockerfile fails the test for anything that BuildKit warns of while it parses.
func parseDockerfile(t *testing.T) image {
	t.Helper()
	tree := must(parser.Parse(bytes.NewReader(deployed("Dockerfile"))))
	lint := linter.New(&linter.Config{Warn: func(rule, _, _, message string, _ []parser.Range) {
		t.Errorf("%s: %s", rule, message)
	}})
	stages, _, err := instructions.Parse(tree.AST, lint)
	if err != nil {
		t.Fatal(err)
	}
	var found image
	for _, command := range stages[len(stages)-1].Commands {
		switch c := command.(type) {
		case *instructions.UserCommand:
			found.user = c.User
		case *instructions.VolumeCommand:
			found.volume = c.Volumes[0]
		case *instructions.ExposeCommand:
			found.port = c.Ports[0]
		case *instructions.CmdCommand:
			found.config = c.CmdLine[slices.Index(c.CmdLine, "--config")+1]
		}
	}
	return found
}

// decodeStrictly refuses unknown, repeated and wrongly capitalized fields, as the API server does.
func decodeStrictly(t *testing.T, document string, into any) {
	t.Helper()
	faults, err := strictjson.UnmarshalStrict(must(yaml.YAMLToJSONStrict([]byte(document))), into)
	if err != nil || len(faults) > 0 {
		t.Fatal(err, faults)
	}
}

func TestKubernetesManifestsFitTheImage(t *testing.T) {
	want := parseDockerfile(t)
	documents := strings.Split(string(deployed("kubernetes.yaml")), "\n---\n")
	equal(t, "the number of documents", len(documents), 2)
	var service core.Service
	var set apps.StatefulSet
	decodeStrictly(t, documents[0], &service)
	decodeStrictly(t, documents[1], &set)
	equal(t, "the first kind", service.GroupVersionKind(), core.SchemeGroupVersion.WithKind("Service"))
	equal(t, "the second kind", set.GroupVersionKind(), apps.SchemeGroupVersion.WithKind("StatefulSet"))

	pod := set.Spec.Template
	worker := pod.Spec.Containers[0]
	equal(t, "replicas", *set.Spec.Replicas, 1)
	equal(t, "the set's selector", fmt.Sprint(set.Spec.Selector.MatchLabels), fmt.Sprint(pod.Labels))
	equal(t, "the service's selector", fmt.Sprint(service.Spec.Selector), fmt.Sprint(pod.Labels))
	equal(t, "the user", fmt.Sprintf("%d:%d", *pod.Spec.SecurityContext.RunAsUser, *pod.Spec.SecurityContext.FSGroup), want.user)

	port := worker.Ports[0]
	equal(t, "the port", strconv.Itoa(int(port.ContainerPort)), want.port)
	equal(t, "the service's port", service.Spec.Ports[0].TargetPort.String(), port.Name)
	for probe, path := range map[*core.Probe]string{worker.StartupProbe: "/healthz", worker.LivenessProbe: "/healthz", worker.ReadinessProbe: "/readyz"} {
		equal(t, "a probe", probe.HTTPGet.Port.String()+probe.HTTPGet.Path, port.Name+path)
	}

	mounts := map[string]string{}
	for _, mount := range worker.VolumeMounts {
		mounts[mount.Name] = mount.MountPath
	}
	equal(t, "the claim's mount", mounts[set.Spec.VolumeClaimTemplates[0].Name], want.volume)
	equal(t, "the configuration's mount", mounts[pod.Spec.Volumes[0].Name], want.config)
}

func TestComposeFileFitsTheImage(t *testing.T) {
	want := parseDockerfile(t)
	folder := writeFiles(t, map[string][]byte{"compose.yaml": deployed("compose.yaml"), "worker.env": nil})
	compose := filepath.Join(must(os.UserCacheDir()), "writeproof-ci", "deploy", "bin", "docker-compose")
	output := run(t, compose, "--project-directory", folder, "config", "--format", "json")
	var project struct {
		Services map[string]struct {
			Ports   []struct{ Target int }
			Volumes []struct{ Type, Target string }
		}
	}
	if err := json.Unmarshal(output, &project); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	worker := project.Services["worker"]
	equal(t, "the port", strconv.Itoa(worker.Ports[0].Target), want.port)
	mounts := map[string]string{}
	for _, volume := range worker.Volumes {
		mounts[volume.Type] = volume.Target
	}
	equal(t, "the volume's mount", mounts["volume"], want.volume)
	equal(t, "the configuration's mount", filepath.Dir(mounts["bind"]), want.config)
}

func TestSystemdAcceptsTheUnits(t *testing.T) {
	for unit, program := range map[string]string{"writeproof.service": "worker", "nats.service": "nats-server"} {
		// The check fails for a program that is not installed.
		text := bytes.ReplaceAll(deployed(unit), []byte("/usr/local/bin/"+program), []byte("/bin/true"))
		folder := writeFiles(t, map[string][]byte{unit: text})
		// It only warns of an unknown key.
		warnings := run(t, "systemd-analyze", "verify", filepath.Join(folder, unit))
		if bytes.Contains(warnings, []byte(unit)) {
			t.Errorf("%s", warnings)
		}
	}
}

func writeFiles(t *testing.T, files map[string][]byte) (folder string) {
	t.Helper()
	folder = t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(folder, name), content, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func run(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
	return output
}
