package cgstat

import "bytes"

// files gives a cgroup's file, or nil if it has none. The text is valid until the next call.
type files func(name string) []byte

// The units of the kernel's files, in one second or one byte.
const (
	whole       = 1
	userTicks   = 100
	microsecond = 1e6
	nanosecond  = 1e9
)

// noLimit is below what v1 shows for none, which depends on the page size.
const noLimit = 1 << 62

// readV2 reads what the v2 tree has, which on a hybrid machine is little more than CPU time and pressure.
func (s *Stats) readV2(file files, controllers []byte) {
	has := func(controller string) bool {
		for name := range bytes.FieldsSeq(controllers) {
			if string(name) == controller {
				return true
			}
		}
		return false
	}
	if has("cpu") {
		s.readCPUMax(file)
	}
	text := file("cpu.stat")
	s.parse(CPUTotal, after(text, "usage_usec"), microsecond)
	s.parse(CPUUser, after(text, "user_usec"), microsecond)
	s.parse(CPUSystem, after(text, "system_usec"), microsecond)
	s.readThrottling(text, "throttled_usec", microsecond)

	if has("memory") {
		s.parse(MemoryUsage, file("memory.current"), whole)
		s.readMemoryStat(file("memory.stat"), "anon", "inactive_file")
		s.parse(MemorySwap, file("memory.swap.current"), whole)
		s.parse(MemoryLimit, file("memory.max"), whole)
		s.parse(OOMKills, after(file("memory.events"), "oom_kill"), whole)
	}
	if has("io") {
		s.readIOStat(file("io.stat"))
	}
	if has("pids") {
		s.readPids(file)
	}
}

func (s *Stats) readCPUMax(file files) {
	quota, period, _ := bytes.Cut(file("cpu.max"), []byte(" "))
	if n, ok := number(period); ok && n > 0 {
		s.parse(CPULimit, quota, n)
	}
}

func (s *Stats) readPressure(file files) {
	for i, name := range [...]string{"cpu.pressure", "memory.pressure", "io.pressure"} {
		text, some := file(name), CPUSome+2*Field(i)
		s.parse(some, assigned(after(text, "some"), "total"), microsecond)
		s.parse(some+1, assigned(after(text, "full"), "total"), microsecond)
	}
}

func (s *Stats) readThrottling(text []byte, timeKey string, perSecond float64) {
	if _, limited := s.Get(CPULimit); limited {
		s.parsePeriods(CPUPeriods, after(text, "nr_periods"))
		s.parsePeriods(ThrottledPeriods, after(text, "nr_throttled"))
		s.parse(ThrottledTime, after(text, timeKey), perSecond)
	}
}

// parsePeriods reads a count that the kernel keeps in 32 bits and prints with a sign.
func (s *Stats) parsePeriods(f Field, text []byte) {
	digits, negative := bytes.CutPrefix(text, []byte("-"))
	switch n, ok := number(digits); {
	case ok && !negative:
		s.set(f, n)
	case ok && n > 0 && n <= 1<<31:
		s.set(f, 1<<32-n)
	}
}

// readMemoryStat takes the working set as the kubelet does: all but the page cache that has not been used lately.
func (s *Stats) readMemoryStat(text []byte, rssKey, inactiveKey string) {
	s.parse(MemoryRSS, after(text, rssKey), whole)
	usage, hasUsage := s.Get(MemoryUsage)
	if inactive, ok := number(after(text, inactiveKey)); ok && hasUsage {
		s.set(MemoryWorkingSet, max(usage-inactive, 0))
	}
}

func (s *Stats) readIOStat(text []byte) {
	for line := range bytes.Lines(text) {
		// Some kernels end no line after a device that has no figures, so the last one named has them.
		var device []byte
		for word := range bytes.FieldsSeq(line) {
			if bytes.IndexByte(word, '=') < 0 {
				device = word
			}
		}
		var values [4]float64
		complete := device != nil
		for i, key := range [...]string{"rbytes", "wbytes", "rios", "wios"} {
			var ok bool
			values[i], ok = number(assigned(line, key))
			complete = complete && ok
		}
		if !complete || values == [4]float64{} {
			continue
		}
		if d := s.disk(device); d != nil {
			d.Bytes, d.Operations = [2]float64(values[:2]), [2]float64(values[2:])
		} else {
			s.DisksDropped++
		}
	}
}

func (s *Stats) readPids(file files) {
	s.readPidsCount(file)
	s.readPidsLimit(file)
}

func (s *Stats) readPidsCount(file files) { s.parse(Pids, file("pids.current"), whole) }
func (s *Stats) readPidsLimit(file files) { s.parse(PidsLimit, file("pids.max"), whole) }

// v1Controllers are those that are read, each with how.
var v1Controllers = [...]struct {
	name string
	read func(*Stats, files)
}{
	{"cpuacct", (*Stats).readCPUAcct}, {"cpu", (*Stats).readCPU}, {"memory", (*Stats).readMemory}, {"blkio", (*Stats).readBlkio}, {"pids", (*Stats).readPids},
}

func (s *Stats) readCPUAcct(file files) {
	if _, fromV2 := s.Get(CPUTotal); fromV2 {
		return
	}
	s.parse(CPUTotal, file("cpuacct.usage"), nanosecond)
	text := file("cpuacct.stat")
	s.parse(CPUUser, after(text, "user"), userTicks)
	s.parse(CPUSystem, after(text, "system"), userTicks)
}

func (s *Stats) readCPU(file files) {
	s.readCFSQuota(file)
	if _, limited := s.Get(CPULimit); limited {
		s.readThrottling(file("cpu.stat"), "throttled_time", nanosecond)
	}
}

func (s *Stats) readCFSQuota(file files) {
	if quota, limited := number(file("cpu.cfs_quota_us")); limited {
		if period, ok := number(file("cpu.cfs_period_us")); ok && period > 0 {
			s.set(CPULimit, quota/period)
		}
	}
}

func (s *Stats) readMemory(file files) {
	s.parse(MemoryUsage, file("memory.usage_in_bytes"), whole)
	text := file("memory.stat")
	s.readMemoryStat(text, "total_rss", "total_inactive_file")
	s.parse(MemorySwap, after(text, "total_swap"), whole)
	s.readLimitInBytes(file)
	s.parse(OOMKills, after(file("memory.oom_control"), "oom_kill"), whole)
}

func (s *Stats) readLimitInBytes(file files) {
	if limit, ok := number(file("memory.limit_in_bytes")); ok && limit < noLimit {
		s.set(MemoryLimit, limit)
	}
}

func (s *Stats) readBlkio(file files) {
	for i, name := range [...]string{"blkio.throttle.io_service_bytes_recursive", "blkio.throttle.io_serviced_recursive"} {
		text := file(name)
		if text == nil {
			s.Disks = nil // or the other half would show as zero
		}
		// Both files have every device, each on several lines in a row.
		s.DisksDropped = 0
		var dropped []byte
		for line := range bytes.Lines(text) {
			device, rest, _ := bytes.Cut(line, []byte(" "))
			for direction, key := range [...]string{"Read", "Write"} {
				n, ok := number(after(rest, key))
				if !ok || n == 0 {
					continue
				}
				if d := s.disk(device); d != nil {
					[...]*[2]float64{&d.Bytes, &d.Operations}[i][direction] = n
				} else if !bytes.Equal(device, dropped) {
					dropped = device
					s.DisksDropped++
				}
			}
		}
		if len(s.Disks) == 0 {
			return
		}
	}
}
