package perf

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf/event"
)

// encoding is an event as one PMU takes it.
type encoding struct {
	kind   uint32
	config [3]uint64
	// cpus is nil for all of them.
	cpus []int
}

func (e encoding) covers(cpu int) bool { return e.cpus == nil || slices.Contains(e.cpus, cpu) }

// pmu is a directory in /sys/bus/event_source/devices.
type pmu string

func (p pmu) read(name string) (string, bool) {
	text, err := os.ReadFile(filepath.Join(string(p), name))
	return strings.TrimSpace(string(text)), err == nil
}

// blank is an encoding with no event chosen yet.
func (p pmu) blank() (encoding, error) {
	text, _ := p.read("type")
	kind, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return encoding{}, fmt.Errorf("cannot read the type of %s", p)
	}
	e := encoding{kind: uint32(kind)}
	if list, listed := p.read("cpus"); listed {
		cpus, _ := parseCPUList(list) // it is empty while all of them are offline
		e.cpus = append([]int{}, cpus...)
	}
	return e, nil
}

// encode returns the ways to ask root's machine for an event. A CPU takes the first that covers it and opens.
func encode(root string, e event.Event) ([]encoding, error) {
	plain := encoding{kind: uint32(e.Kind), config: [3]uint64{e.Config}}
	if e.Kind == event.Software {
		return []encoding{plain}, nil
	}
	named, cores := findPMUs(root, e.PMU)
	if e.Kind == event.Sysfs {
		if len(named) == 0 && e.PMU == "cpu" {
			named = cores
		}
		return encodeOnEach(named, e)
	}
	var encodings []encoding
	for _, core := range cores {
		// With two kinds of core, a generic event names the PMU in its upper half.
		if own, err := core.blank(); err == nil && len(cores) > 1 {
			own.config[0] = e.Config
			if e.Kind != event.Raw {
				own.kind, own.config[0] = plain.kind, e.Config|uint64(own.kind)<<32
			}
			encodings = append(encodings, own)
		}
	}
	// Older kernels know only this form, and find the PMU by the CPU.
	return append(encodings, plain), nil
}

// findPMUs returns the PMUs of a name, and those that each serve one kind of core.
func findPMUs(root, name string) (named, cores []pmu) {
	dir := filepath.Join(root, "sys/bus/event_source/devices")
	entries, _ := os.ReadDir(dir) // then there are none
	for _, entry := range entries {
		p := pmu(filepath.Join(dir, entry.Name()))
		if strings.EqualFold(entry.Name(), name) {
			named = append(named, p)
		}
		if _, isCore := p.read("cpus"); isCore {
			cores = append(cores, p)
		}
	}
	return named, cores
}

func encodeOnEach(pmus []pmu, e event.Event) (encodings []encoding, cause error) {
	for _, p := range pmus {
		own, err := p.blank()
		if _, shared := p.read("cpumask"); shared && own.cpus == nil {
			err = fmt.Errorf("the PMU %s serves several CPUs at once, so its events belong to no cgroup", e.PMU)
		} else if err == nil {
			err = p.apply(&own, e.Terms, true)
		}
		cause = cmp.Or(cause, err)
		if err == nil {
			encodings = append(encodings, own)
		}
	}
	if len(encodings) > 0 {
		return encodings, nil
	}
	return nil, cmp.Or(cause, fmt.Errorf("there is no PMU named %s", e.PMU))
}

// apply sets the fields that terms name. A term can also be one of the PMU's events, which is more terms.
func (p pmu) apply(e *encoding, terms string, mayNameEvents bool) error {
	for term := range strings.SplitSeq(terms, ",") {
		key, text, hasValue := strings.Cut(term, "=")
		format, isField := p.read("format/" + key)
		if !isField && slices.Contains(configWords, key) {
			format, isField = key+":0-63", true
		}
		// An event may leave a field to the user, or suggest a period.
		if text == "?" || key == "period" {
			continue
		}
		value, err := strconv.ParseUint(cmp.Or(text, "1"), 0, 64)
		more, isEvent := p.read("events/" + key)
		code, isRaw := event.RawCode(key)
		switch {
		case err != nil:
		case isField:
			err = e.set(format, value)
		case isEvent && mayNameEvents && !hasValue:
			err = p.apply(e, more, false)
		case isRaw && !hasValue:
			e.config[0] = code
		default:
			return fmt.Errorf("the PMU %s has no event or field named %s", filepath.Base(string(p)), key)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", term, err)
		}
	}
	return nil
}

var configWords = []string{"config", "config1", "config2"}

// set spreads a value over the bits that a format lists, such as config:0-7,32-35.
func (e *encoding) set(format string, value uint64) error {
	name, list, _ := strings.Cut(format, ":")
	word := slices.Index(configWords, name)
	bits, err := parseCPUList(list)
	if word < 0 || err != nil || bits[len(bits)-1] > 63 {
		return fmt.Errorf("its format %q is not supported", format)
	}
	if value>>len(bits) != 0 {
		return fmt.Errorf("the field has only %d bits", len(bits))
	}
	for i, bit := range bits {
		e.config[word] = e.config[word]&^(1<<bit) | value>>i&1<<bit
	}
	return nil
}
