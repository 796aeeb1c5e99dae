//go:build linux

package naming_test

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	uid   = "7c1e9a42-5b3d-4f08-9e6a-2d41c8b0f735"
	alloc = "9f3b6c1d-82ae-47d5-b0c4-5e17a9d3f620"
)

func id(digit string) string { return strings.Repeat(digit, 64) }

// node is real sources in a real Directory, with cgroups that are only reported.
type node struct {
	*naming.Directory
	t         *testing.T
	discovery *target.Discovery
	ids       map[string]cgroup.ID

	mu  sync.Mutex
	log []string
}

// processes gives a pause container one process, in two hierarchies.
func processes(t *target.Target) []int {
	if strings.HasSuffix(t.Path(), id("f")) {
		return []int{1, 1}
	}
	return []int{2, 1, 3}
}

func newNode(t *testing.T, sources map[string]naming.Source) *node {
	h := cgroup.Hierarchy{Dir: t.TempDir()}
	root, err := h.List(1)
	require.NoError(t, err)
	n := &node{t: t, ids: map[string]cgroup.ID{"/": root[0].ID}}
	record := func(source string, err error) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.log = append(n.log, fmt.Sprint(source, ": ", err))
	}
	n.Directory = naming.NewDirectory(naming.Options{Sources: sources, Down: record, Warn: record, Processes: processes})
	t.Cleanup(n.Close)
	n.discovery = target.NewDiscovery(cgroup.Mounts{Mode: cgroup.V2, Hierarchies: []cgroup.Hierarchy{h}}, target.Filter{Include: target.Globs{"/**"}}, target.Host{Name: "host"}, 1<<20)
	n.discovery.Namer = n.Directory
	require.NoError(t, n.discovery.Scan())
	return n
}

func (n *node) make(cgroupPath string) cgroup.ID {
	if n.ids[cgroupPath] == 0 {
		parent := n.make(path.Dir(cgroupPath))
		n.ids[cgroupPath] = n.ids["/"] + cgroup.ID(len(n.ids))
		n.discovery.Created(cgroup.Entry{ID: n.ids[cgroupPath], Parent: parent, Name: path.Base(cgroupPath)})
	}
	return n.ids[cgroupPath]
}

// run makes a cgroup, and has a task run in it.
func (n *node) run(cgroupPath string) *target.Target {
	c, _ := n.discovery.Resolve([]cgroup.ID{n.make(cgroupPath)})
	return c.Target
}

// named waits for an attribute, and returns all but those that every target has.
func (n *node) named(t *target.Target, key string) map[string]string {
	n.t.Helper()
	testbed.WaitFor(n.t, key+" of "+t.Path(), func() bool { return t.Labels()[key] != "" })
	labels := t.Labels()
	for _, key := range []string{target.CgroupPath, target.HostName, target.ServiceInstanceID} {
		delete(labels, key)
	}
	return labels
}

func (n *node) logged() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.log)
}
