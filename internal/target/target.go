package target

import (
	"maps"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/otelcol-perf/otelcol-perf/internal/identity"
)

// The attributes that every target has.
const (
	CgroupPath        = "cgroup.path"
	HostName          = "host.name"
	ServiceName       = "service.name"
	ServiceInstanceID = "service.instance.id"
)

// instanceNamespace is the UUID namespace that the semantic conventions give for service.instance.id.
var instanceNamespace = uuid.MustParse("4d63009a-8d0f-11ee-aad7-4c796ed8e320")

// Host is what all targets of a machine share.
type Host struct {
	Name string
	// MachineID tells apart hosts of one name. It is exported only as part of a hash.
	MachineID string
	// Attributes are added to every target, and win over discovered ones.
	Attributes map[string]string
}

// InstanceID returns the service.instance.id of what has this name on the host.
func (h *Host) InstanceID(name string) string {
	return uuid.NewSHA1(instanceNamespace, []byte(h.MachineID+"\x00"+h.Name+"\x00"+name)).String()
}

// Target is one workload. A cgroup that is removed and made again is a new Target.
type Target struct {
	workload identity.Workload
	host     *Host
	// found is when discovery learnt of it, and older whether it was there before the agent.
	found     time.Time
	older     bool
	gone      atomic.Bool
	described atomic.Pointer[description]

	// Guarded by the Discovery.
	cgroups int
	active  bool
}

type description struct {
	attributes map[string]string
	revision   uint64
}

// New returns the target of a workload.
func New(workload identity.Workload, host *Host) *Target {
	return &Target{workload: workload, host: host}
}

// Path is the target's own cgroup, as the kernel spells it.
func (t *Target) Path() string { return t.workload.Root }

// Born is when the target was found, or zero if it is older than the agent.
func (t *Target) Born() time.Time {
	if t.older {
		return time.Time{}
	}
	return t.found
}

// Gone reports whether all its cgroups have been removed.
func (t *Target) Gone() bool { return t.gone.Load() }

// Describe gives the target attributes beyond those of its path, in place of
// any given before. The map must not change afterwards. Calls must not overlap.
func (t *Target) Describe(attributes map[string]string) {
	if old := t.description(); !maps.Equal(old.attributes, attributes) {
		t.described.Store(&description{attributes, old.revision + 1})
	}
}

func (t *Target) description() description {
	if d := t.described.Load(); d != nil {
		return *d
	}
	return description{}
}

// Revision changes whenever Labels does.
func (t *Target) Revision() uint64 { return t.description().revision }

// InstanceID returns the service.instance.id of a part of the target, such as a process.
func (t *Target) InstanceID(part string) string { return t.host.InstanceID(t.Path() + "\x00" + part) }

// Labels returns the target's resource attributes, as valid UTF-8.
func (t *Target) Labels() map[string]string {
	labels := map[string]string{
		CgroupPath:        t.Path(),
		HostName:          t.host.Name,
		ServiceName:       t.workload.Service,
		ServiceInstanceID: t.host.InstanceID(t.Path()),
	}
	maps.Copy(labels, t.workload.Attributes)
	maps.Copy(labels, t.description().attributes)
	maps.Copy(labels, t.host.Attributes)
	for key, value := range labels {
		labels[key] = strings.ToValidUTF8(value, "\uFFFD")
	}
	return labels
}
