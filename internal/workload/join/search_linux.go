package join

import (
	"fmt"
	"net/netip"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// findProcess returns the one process that has a layout, or of several the one that listens at an address.
// It looks at the layout first, since sockets and descriptors can be many more than processes.
func findProcess(proc string, address netip.AddrPort, layout Layout) process {
	fs, err := procfs.NewFS(proc)
	if err != nil {
		return process{}
	}
	candidates, _ := fs.AllProcs()
	candidates = slices.DeleteFunc(candidates, func(p procfs.Proc) bool { return !hasLayout(p, layout) })
	var listeners []process
	if len(candidates) > 0 && address.IsValid() {
		sockets := socketsAt(fs, address)
		for _, p := range candidates {
			if found := holding(proc, p, sockets); found.listens {
				listeners = append(listeners, found)
			}
		}
	}
	switch {
	case len(listeners) == 1:
		return listeners[0]
	case len(candidates) == 1 && layout.VDSO != 0 && isRandomised(proc):
		link := fmt.Sprintf("%s/%d/exe", proc, candidates[0].PID)
		program, _ := os.Readlink(link)
		return process{pid: candidates[0].PID, link: link, target: program}
	}
	return process{}
}

// isRandomised reports whether the vDSO's address tells a process from its replicas on other machines.
func isRandomised(proc string) bool {
	setting, err := os.ReadFile(proc + "/sys/kernel/randomize_va_space")
	return err == nil && strings.TrimSpace(string(setting)) != "0"
}

func hasLayout(p procfs.Proc, layout Layout) bool {
	// A process in a container knows its program by another path.
	name := func(file string) string { return path.Base(strings.TrimSuffix(file, " (deleted)")) }
	program, err := p.Executable()
	if err != nil || name(program) != name(layout.Program) {
		return false
	}
	mappings, _ := p.ProcMaps()
	has := func(file string, address uint64) bool {
		return slices.ContainsFunc(mappings, func(m *procfs.ProcMap) bool {
			return uint64(m.StartAddr) <= address && address < uint64(m.EndAddr) && name(m.Pathname) == name(file)
		})
	}
	return has(layout.Program, layout.Code) && (layout.VDSO == 0 || has(VDSO, layout.VDSO))
}

// socketsAt lists those that listen at an address in the agent's network namespace, as links in /proc spell them.
func socketsAt(fs procfs.FS, address netip.AddrPort) (sockets []string) {
	v4, _ := fs.NetTCP()  //nolint:staticcheck // Netlink is quicker, but this runs at most once a minute for a process.
	v6, _ := fs.NetTCP6() //nolint:staticcheck // The same. IPv6 may be off.
	for _, s := range slices.Concat(v4, v6) {
		bound, _ := netip.AddrFromSlice(s.LocalAddr)
		reached := bound.Unmap().IsUnspecified() || bound.Unmap() == address.Addr().Unmap().WithZone("")
		if s.St == unix.BPF_TCP_LISTEN && s.LocalPort == uint64(address.Port()) && reached {
			sockets = append(sockets, fmt.Sprintf("socket:[%d]", s.Inode))
		}
	}
	return sockets
}

func holding(proc string, p procfs.Proc, sockets []string) process {
	descriptors, _ := p.FileDescriptors()
	for _, fd := range descriptors {
		descriptor := fmt.Sprintf("%s/%d/fd/%d", proc, p.PID, fd)
		if socket, _ := os.Readlink(descriptor); slices.Contains(sockets, socket) {
			return process{pid: p.PID, listens: true, link: descriptor, target: socket}
		}
	}
	return process{}
}
