package cgstat

import (
	"bytes"
	"strconv"
)

// Field is one figure. Times are in seconds, and sizes in bytes.
type Field uint8

// The fields.
const (
	// CPUTotal is exact, where the split by mode comes from ticks.
	CPUTotal Field = iota
	CPUUser
	CPUSystem
	// CPULimit is in CPUs. Without it there are no periods and no throttling either.
	CPULimit
	CPUPeriods
	ThrottledPeriods
	ThrottledTime

	MemoryUsage
	MemoryWorkingSet
	MemoryRSS
	MemorySwap
	MemoryLimit
	OOMKills

	Pids
	PidsLimit

	CPUSome
	CPUFull
	MemorySome
	MemoryFull
	IOSome
	IOFull

	// Fields is how many there are.
	Fields
)

// MaxDisks is how many devices are listed for one cgroup.
const MaxDisks = 32

// Stats is one reading. What the kernel does not give is absent, and never zero.
type Stats struct {
	values [Fields]float64
	known  uint32
	Disks  []Disk
	// DisksDropped counts the devices past MaxDisks.
	DisksDropped int
}

// Disk is the I/O to one device. Each pair is read, then written.
type Disk struct {
	// Device is major:minor.
	Device            string
	Bytes, Operations [2]float64
}

// Get returns a field, and whether it is known.
func (s *Stats) Get(f Field) (float64, bool) { return s.values[f], s.known>>f&1 != 0 }

func (s *Stats) set(f Field, value float64) { s.values[f], s.known = value, s.known|1<<f }

func (s *Stats) unset(fields ...Field) {
	for _, f := range fields {
		s.values[f], s.known = 0, s.known&^(1<<f)
	}
}

// parse sets a field if the text is a number, which "max" and "-1" are not.
func (s *Stats) parse(f Field, text []byte, perUnit float64) {
	if n, ok := number(text); ok {
		s.set(f, n/perUnit)
	}
}

// disk returns nil for a device past MaxDisks.
func (s *Stats) disk(device []byte) *Disk {
	for i := range s.Disks {
		if s.Disks[i].Device == string(device) {
			return &s.Disks[i]
		}
	}
	if len(s.Disks) == MaxDisks {
		return nil
	}
	s.Disks = append(s.Disks, Disk{Device: string(device)})
	return &s.Disks[len(s.Disks)-1]
}

func number(text []byte) (float64, bool) {
	if text = bytes.TrimSpace(text); len(text) == 0 || text[0] < '0' || text[0] > '9' {
		return 0, false // without the cost of an error
	}
	n, err := strconv.ParseUint(string(text), 10, 64)
	return float64(n), err == nil
}

// after returns the rest of the line that starts with a key and a space.
func after(text []byte, key string) []byte {
	for line := range bytes.Lines(text) {
		if len(line) > len(key) && line[len(key)] == ' ' && string(line[:len(key)]) == key {
			return line[len(key)+1:]
		}
	}
	return nil
}

// assigned returns the value of key=value among a line's words.
func assigned(line []byte, key string) []byte {
	for word := range bytes.FieldsSeq(line) {
		if name, value, _ := bytes.Cut(word, []byte("=")); string(name) == key {
			return value
		}
	}
	return nil
}
