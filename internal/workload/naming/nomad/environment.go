package nomad

import (
	"bytes"
	"context"
	"hash/maphash"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming"
)

const (
	maxEnvironmentBytes = 1 << 20
	// maxTried is how many of a cgroup's processes are asked. The first can be Nomad's executor.
	maxTried    = 8
	readTimeout = 250 * time.Millisecond

	soonest, every = 100 * time.Millisecond, time.Minute
)

// anonymous is a task's cgroup on v1 up to Nomad 1.6. The id is random.
var anonymous = regexp.MustCompile(`/nomad/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// tenantSeed numbers the tasks by their paths, so that one task's hung processes use up no other's allowance.
var tenantSeed = maphash.MakeSeed()

type environment struct {
	proc  string
	guard guard.Guard
}

// FromEnvironment returns the source that reads tasks' environments in a /proc. It keeps five variables, and none of the rest.
func FromEnvironment(proc string) naming.Source { return &environment{proc: proc} }

func (*environment) Claim(s naming.Subject) naming.Key {
	if !anonymous.MatchString(s.Path) {
		return naming.Key{}
	}
	return s.Key(naming.ByPath)
}

// Watch publishes each task once, since a target keeps its names.
func (e *environment) Watch(ctx context.Context, feed naming.Feed) error {
	return feed.Poll(ctx, soonest, every, func() error {
		entries := map[naming.Key]naming.Entry{}
		for _, subject := range feed.Unnamed() {
			pids := slices.Compact(slices.Sorted(slices.Values(subject.Processes())))
			for _, pid := range pids[:min(len(pids), maxTried)] {
				// A process that has gone, or whose memory is locked, leaves it to the next.
				resource := guard.Resource{Tenant: maphash.String(tenantSeed, subject.Path), Group: uint64(pid)}
				entry, _ := guard.Call(&e.guard, resource, readTimeout, func() (naming.Entry, error) { return e.read(pid) }, nil)
				if entry.Attributes != nil {
					entries[subject.Key(naming.ByPath)] = entry
					break
				}
			}
		}
		feed.Publish(entries)
		return nil
	})
}

func (e *environment) read(pid int) (naming.Entry, error) {
	file, err := os.Open(filepath.Join(e.proc, strconv.Itoa(pid), "environ"))
	if err != nil {
		return naming.Entry{}, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxEnvironmentBytes))
	return parseEnvironment(text), err
}

func parseEnvironment(text []byte) naming.Entry {
	get := func(name string) string {
		for variable := range bytes.SplitSeq(text, []byte{0}) {
			if value, found := bytes.CutPrefix(variable, []byte(name+"=")); found {
				return string(value)
			}
		}
		return ""
	}
	task, alloc := get("NOMAD_TASK_NAME"), get("NOMAD_ALLOC_ID")
	if task == "" || alloc == "" {
		return naming.Entry{}
	}
	return describe(get("NOMAD_NAMESPACE"), get("NOMAD_JOB_NAME"), get("NOMAD_GROUP_NAME"), task, alloc)
}
