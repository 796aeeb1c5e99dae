package perf

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// cpu is the events of one CPU.
type cpu struct {
	// fds holds the side-band event, and then the samplers.
	fds  []int
	ring *ring
}

func openCPU(number int, options Options) (_ *cpu, err error) {
	c, ringBytes := &cpu{}, max(options.RingBytes, os.Getpagesize())
	defer func() {
		if err != nil {
			c.close()
		}
	}()

	if err := c.open(number, sideBandAttributes(ringBytes)); err != nil {
		return nil, err
	}
	if c.ring, err = mapRing(c.fds[0], ringBytes); err != nil {
		return nil, fmt.Errorf("cannot map a perf ring (grant CAP_IPC_LOCK, or raise kernel.perf_event_mlock_kb): %w", err)
	}
	for _, s := range options.Samplers {
		attributes := unix.PerfEventAttr{Type: s.Event.kind, Config: s.Event.config, Sample: uint64(s.Period()), Bits: unix.PerfBitExcludeIdle}
		if err := c.open(number, attributes); err != nil {
			return nil, err
		}
		if err := unix.IoctlSetInt(c.fds[len(c.fds)-1], unix.PERF_EVENT_IOC_SET_BPF, options.Program); err != nil {
			return nil, fmt.Errorf("cannot attach the BPF program to %s: %w", s.Event.Name, err)
		}
	}
	for _, fd := range c.fds {
		if err := unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_ENABLE, 0); err != nil {
			return nil, fmt.Errorf("cannot enable a perf event: %w", err)
		}
	}
	return c, nil
}

func sideBandAttributes(ringBytes int) unix.PerfEventAttr {
	const bitKsymbol = 1 << 29
	return unix.PerfEventAttr{
		Type:        unix.PERF_TYPE_SOFTWARE,
		Config:      unix.PERF_COUNT_SW_DUMMY,
		Sample_type: unix.PERF_SAMPLE_TIME,
		Bits: unix.PerfBitMmap | unix.PerfBitMmap2 | unix.PerfBitComm | unix.PerfBitCommExec | unix.PerfBitTask |
			bitKsymbol | unix.PerfBitSampleIDAll | unix.PerfBitUseClockID | unix.PerfBitWatermark,
		Clockid: unix.CLOCK_MONOTONIC,
		Wakeup:  uint32(ringBytes / 4),
	}
}

func (c *cpu) open(number int, attributes unix.PerfEventAttr) error {
	attributes.Size = uint32(unsafe.Sizeof(attributes))
	attributes.Bits |= unix.PerfBitDisabled
	attributes.Read_format = unix.PERF_FORMAT_TOTAL_TIME_ENABLED
	fd, err := unix.PerfEventOpen(&attributes, -1, number, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if errors.Is(err, unix.EACCES) || errors.Is(err, unix.EPERM) {
		return fmt.Errorf("perf_event_open: %w (allow it in the seccomp profile; where kernel.perf_event_paranoid is 3 or more, it needs CAP_SYS_ADMIN)", err)
	} else if err != nil {
		return fmt.Errorf("perf_event_open: %w", err)
	}
	c.fds = append(c.fds, fd)
	return nil
}

// running is false once the CPU has been offline: its events never run again,
// even when it is back. Their clock standing still is the only sign.
func (c *cpu) running() bool {
	var first, second [16]byte
	fd := c.fds[len(c.fds)-1]
	_, err1 := unix.Read(fd, first[:])
	_, err2 := unix.Read(fd, second[:])
	return err1 == nil && err2 == nil && first != second
}

func (c *cpu) close() {
	if c.ring != nil {
		c.ring.close()
	}
	for _, fd := range c.fds {
		_ = unix.Close(fd)
	}
}
