//go:build linux && (amd64 || arm64)

package bpf

import (
	"errors"
	"fmt"
	"reflect"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

const (
	// MaxAccounts is the most cgroups that can be counted at once.
	MaxAccounts = 8192

	creditsAt = int(unsafe.Offsetof(countingAccount{}.Credits))
	// hashEntryBytes is what the kernel adds to each value, with its key and its bucket.
	hashEntryBytes = 72
)

// Credit is what one event counted while a cgroup ran.
type Credit struct {
	Count uint64
	// Enabled is the nanoseconds that the cgroup ran, and Missed those in which the event had no counter.
	Enabled, Missed uint64
}

// Account is a cgroup's credits since Count was called. Its slices are valid during the call that it is passed to.
type Account struct {
	Key     uint64
	Cgroups []cgroup.ID
	Credits []Credit
}

// CountOptions configure Count.
type CountOptions struct {
	// Mounts say which cgroups an Account has.
	Mounts cgroup.Mounts
	// FDs has the same number of perf events for each CPU, with -1 for one that it lacks.
	FDs map[int][]int
	// Timed has a bit for each event whose Missed time is wanted. That needs CanTimeEvents.
	Timed uint64
	// Clocks has a bit for each event that counts nanoseconds, and so need not be read.
	Clocks uint64
	// Bytes limits the map of accounts.
	Bytes int
}

// Counting credits per-CPU events to cgroups. It is not safe for concurrent use.
type Counting struct {
	objects struct {
		countingPrograms
		Accounts *ebpf.Map `ebpf:"accounts"`
		Refusals *ebpf.Map `ebpf:".bss"`
	}
	fds     map[int][]int
	closers closers
	started time.Time
}

// CanTimeEvents is false on some stable kernels, such as 6.12.122, which have lost a helper.
func CanTimeEvents() bool {
	return hasHelper(ebpf.RawTracepoint, asm.FnPerfEventReadValue)
}

// Count loads the programs, and attaches them.
func Count(options CountOptions) (_ *Counting, err error) {
	spec, err := configureCounting(options)
	if err != nil {
		return nil, err
	}
	c := &Counting{fds: options.FDs}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	if err := withMemlock(func() error { return c.provideEvents(spec) }); err != nil {
		return nil, fmt.Errorf("cannot give the perf events to BPF: %w", err)
	}
	if err := load(spec, &c.objects); err != nil {
		return nil, err
	}
	c.closers = append(c.closers, &c.objects.countingPrograms, c.objects.Accounts, c.objects.Refusals)
	c.started = time.Now()
	if err := c.closers.attach(map[string]*ebpf.Program{"sched_switch": c.objects.SwitchTurn, "cgroup_attach_task": c.objects.TaskMoved}); err != nil {
		return nil, err
	}
	if err := c.settle(); err != nil {
		return nil, err
	}
	return c, nil
}

// provideEvents makes the array of events by hand, since the library cuts any to one event for each CPU.
func (c *Counting) provideEvents(spec *ebpf.CollectionSpec) error {
	attributes := struct{ kind, keySize, valueSize, entries uint32 }{unix.BPF_MAP_TYPE_PERF_EVENT_ARRAY, 4, 4, spec.Maps["events"].MaxEntries}
	fd, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_MAP_CREATE, uintptr(unsafe.Pointer(&attributes)), unsafe.Sizeof(attributes))
	if errno != 0 {
		return errno
	}
	array, err := ebpf.NewMapFromFD(int(fd))
	if err != nil {
		return err
	}
	c.closers = append(c.closers, array)
	for cpu, fds := range c.fds {
		for i, fd := range fds {
			if fd >= 0 {
				err = errors.Join(err, array.Put(uint32(cpu*len(fds)+i), uint32(fd)))
			}
		}
	}
	for _, program := range spec.Programs {
		err = errors.Join(err, program.Instructions.AssociateMap("events", array))
	}
	return err
}

func configureCounting(options CountOptions) (*ebpf.CollectionSpec, error) {
	spec, err := loadCounting()
	if err != nil {
		return nil, err
	}
	var events, lastCPU int
	for cpu, fds := range options.FDs {
		events, lastCPU = len(fds), max(lastCPU, cpu)
	}
	perfEvents, accounts := spec.Maps["events"], spec.Maps["accounts"]
	perfEvents.MaxEntries = uint32((lastCPU + 1) * events)
	size := creditsAt + events*int(unsafe.Sizeof(Credit{}))
	accounts.ValueSize, accounts.MaxEntries = uint32(size), uint32(min(options.Bytes/(size+hashEntryBytes)+1, MaxAccounts))
	accounts.Key, accounts.Value = nil, nil
	return spec, errors.Join(
		configureMembership(spec, options.Mounts), spec.Variables["event_count"].Set(uint32(events)),
		spec.Variables["timed"].Set(options.Timed), spec.Variables["clocks"].Set(options.Clocks),
	)
}

// settle credits whoever is running on each CPU.
func (c *Counting) settle() error {
	for cpu := range c.fds {
		_, err := c.objects.Settle.Run(&ebpf.RunOptions{Flags: unix.BPF_F_TEST_RUN_ON_CPU, CPU: uint32(cpu)})
		if err != nil && !errors.Is(err, unix.ENXIO) { // which is a CPU that has gone offline
			return fmt.Errorf("cannot read the counters of CPU %d: %w", cpu, err)
		}
	}
	return nil
}

// Read brings the accounts up to date, and passes each to visit.
func (c *Counting) Read(visit func(Account)) error {
	const batch = 256
	if err := c.settle(); err != nil {
		return err
	}
	words := int(c.objects.Accounts.ValueSize()) / 8
	keys, values := make([]uint64, batch), make([]uint64, batch*words)
	rows := reflect.SliceAt(reflect.ArrayOf(words, reflect.TypeFor[uint64]()), unsafe.Pointer(&values[0]), batch).Interface()
	var cursor ebpf.MapBatchCursor
	for {
		n, err := c.objects.Accounts.BatchLookup(&cursor, keys, rows, nil)
		if err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
			return fmt.Errorf("cannot read the counts: %w", err)
		}
		for i, key := range keys[:n] {
			value := values[i*words : (i+1)*words]
			ids := unsafe.Slice((*cgroup.ID)(unsafe.Pointer(&value[0])), len(countingAccount{}.Cgroups))
			credits := unsafe.Slice((*Credit)(unsafe.Pointer(&value[creditsAt/8])), (8*words-creditsAt)/int(unsafe.Sizeof(Credit{})))
			visit(Account{Key: key, Cgroups: ids[:min(int(uint16(value[len(ids)])), len(ids))], Credits: credits})
		}
		if err != nil {
			return nil
		}
	}
}

// Started is a time just before anything was counted.
func (c *Counting) Started() time.Time { return c.started }

// Forget frees an account's place. If its cgroup runs again, it starts from zero.
func (c *Counting) Forget(key uint64) error { return c.objects.Accounts.Delete(key) }

// Refusals is how often a cgroup left a CPU with no room for its account.
func (c *Counting) Refusals() (n uint64, err error) {
	err = c.objects.Refusals.Lookup(uint32(0), &n)
	return n, err
}

// Close detaches and unloads everything.
func (c *Counting) Close() { c.closers.close() }
