// Package naming gives targets the names that their owners gave them. Each
// orchestrator is a Source in a package below this one. A Directory starts a
// source when it finds one of its workloads, and applies what it publishes.
package naming

import (
	"context"
	"errors"
	"time"
)

// Source knows the workloads of one orchestrator.
type Source interface {
	// Claim returns the key under which it would publish a workload, or the zero Key if that is not one of its own.
	Claim(Subject) Key
	// Watch publishes until it fails or ctx ends. After a failure it is called again, with backoff.
	Watch(ctx context.Context, feed Feed) error
}

// ErrAbsent is what Watch returns if its orchestrator is not on the node. It gives no warning.
var ErrAbsent = errors.New("not found on this node")

// Subject is a target, as far as it is known.
type Subject struct {
	// Path is its cgroup, and Pod the id that this has for its pod, if any.
	Path, Pod string
	// Attributes are those of its path, and those that sources have added. They must not be changed.
	Attributes map[string]string
	// Processes lists its processes now. It may be called from Watch, but not from Claim.
	Processes func() []int
}

// Key finds a workload.
type Key struct {
	Kind KeyKind
	ID   string
}

// KeyKind says what an id is. A target's entries are applied in this order, so that the later wins.
type KeyKind uint8

// The kinds.
const (
	ByPath KeyKind = iota + 1
	ByPod
	ByContainer
	// ByNomadTask has the allocation's id, a slash, and the task's name.
	ByNomadTask
	ByMesosContainer
)

// Entry is what a source knows of one workload.
type Entry struct {
	// Attributes must not be changed once they are published.
	Attributes map[string]string
	// Excluded is set if the workload has opted out.
	Excluded bool
	// HasPause is set for a pod whose sandbox does no work.
	HasPause bool
	// In is the pod of a container. The entry holds only inside that pod, and any other pod that claims its id has no say.
	In *Pod
}

// Pod is a pod's entry, with the id of its cgroup.
type Pod struct {
	ID string
	Entry
}

// Feed is a source's way to the Directory.
type Feed interface {
	// Publish replaces all that the source has published. Entries that it leaves out are remembered for a while.
	Publish(map[Key]Entry)
	// Warn logs a fault in one workload, which err names. The same text is logged once.
	Warn(err error)
	// Unnamed lists the running targets that the source claims and nobody has published.
	Unnamed() []Subject
	// Poll calls fetch at once, and then every so often, until it fails or ctx ends. While
	// a new target of the source's has no name, it calls it as soon as soonest allows.
	Poll(ctx context.Context, soonest, every time.Duration, fetch func() error) error
}
