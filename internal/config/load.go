package config

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/writeproof/writeproof/internal/config/profile"
	"github.com/writeproof/writeproof/internal/config/source"
)

// DefaultFile is read when no path is given.
const DefaultFile = "writeproof.yaml"

const (
	maxFileBytes = 16 << 20
	// shortest is the least lease and retention that NATS can keep to.
	shortest = 100 * time.Millisecond
)

// Load reads files, and the .yaml and .yml files directly within folders, as one configuration.
func Load(paths ...string) (*Config, error) {
	if len(paths) == 0 {
		if _, err := os.Stat(DefaultFile); errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("there is no %s here: run `worker init` to write one, or name a file with --config", DefaultFile)
		}
		paths = []string{DefaultFile}
	}
	l := newLoader()
	var seen []fs.FileInfo
	for _, path := range paths {
		names, err := filesAt(path)
		if err != nil {
			return nil, fmt.Errorf("cannot read the configuration: %w", err)
		}
		for _, name := range names {
			if info, err := os.Stat(name); err == nil {
				if slices.ContainsFunc(seen, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
					continue
				}
				seen = append(seen, info)
			}
			text, err := source.ReadFile(name, maxFileBytes)
			if err != nil {
				return nil, fmt.Errorf("cannot read the configuration: %w", err)
			}
			l.faults.Read(name, text, l.document)
		}
	}
	return l.finish()
}

// Parse reads a configuration from text. The name goes into errors, and a relative ${file:PATH}
// starts from its folder.
func Parse(name string, text []byte) (*Config, error) {
	l := newLoader()
	l.faults.Read(name, text, l.document)
	return l.finish()
}

func filesAt(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		ext := strings.ToLower(filepath.Ext(entry.Name()))
		if (ext == ".yaml" || ext == ".yml") && !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, filepath.Join(path, entry.Name()))
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("the folder %s holds no .yaml or .yml file", path)
	}
	return names, nil
}

type loader struct {
	config Config
	// places holds where each top-level setting was first given.
	places map[string]string
	faults source.Faults
}

func newLoader() *loader {
	return &loader{
		places: map[string]string{},
		config: Config{
			Lease: 30 * time.Second, Margin: 2 * time.Second, Retention: 30 * 24 * time.Hour,
			Replicas: 1, Targets: map[string]*profile.Target{},
		},
	}
}

func (l *loader) document(n source.Node) {
	f, c := n.Fields("lease", "margin", "retention", "replicas", "keep_bodies", "storage", "access", "agents", "tls", "public_url", "notify", "targets"), &l.config
	setOnce(l, f["lease"], &c.Lease, f["lease"].Duration(c.Lease, shortest))
	setOnce(l, f["margin"], &c.Margin, f["margin"].Duration(c.Margin, 0))
	setOnce(l, f["retention"], &c.Retention, f["retention"].Duration(c.Retention, shortest))
	setOnce(l, f["replicas"], &c.Replicas, f["replicas"].Count(c.Replicas, 5))
	setOnce(l, f["keep_bodies"], &c.KeepBodies, f["keep_bodies"].Bool(false))
	l.readStorage(f["storage"])
	l.readListener(f)
	l.readAgents(f["agents"])
	l.readNotify(f["notify"])
	for _, entry := range f["targets"].Entries() {
		t := profile.ReadTarget(entry)
		if first, ok := c.Targets[t.Name]; ok {
			entry.Fail("the target %q is already defined at %s. Rename or remove one of the two.", t.Name, first.Source)
			continue
		}
		if t.Proxy != nil {
			for _, other := range c.Targets {
				t.Proxy.CheckApart(other)
			}
		}
		c.Targets[t.Name] = t
	}
}

func setOnce[T comparable](l *loader, n source.Node, setting *T, value T) {
	if !n.Given() {
		return
	}
	if first, ok := l.places[n.Key]; !ok {
		l.places[n.Key], *setting = n.Place(), value
	} else if value != *setting {
		n.Fail("%s is given another value at %s. Set it in one place.", n.Key, first)
	}
}

func (l *loader) finish() (*Config, error) {
	if len(l.faults) > 0 {
		return nil, l.faults
	}
	for _, name := range slices.Sorted(maps.Keys(l.config.Targets)) {
		l.config.Targets[name].Finish(l.config.Margin, l.config.Retention)
	}
	if len(l.faults) > 0 {
		return nil, l.faults
	}
	if l.config.PublicURL != "" {
		if err := l.config.Access.RequireLongTokens("there is a public_url"); err != nil {
			return nil, err
		}
	}
	return &l.config, nil
}
