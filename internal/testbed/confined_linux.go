package testbed

import (
	"os"

	"golang.org/x/sys/unix"
)

// confined reports whether root is less than the machine's own, as in a container.
func confined() bool {
	// The kernel gives its first namespaces fixed numbers.
	for kind, first := range map[string]string{"pid": "pid:[4026531836]", "user": "user:[4026531837]"} {
		if own, err := os.Readlink("/proc/self/ns/" + kind); err == nil && own != first {
			return true
		}
	}
	var sets [2]unix.CapUserData
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) != nil {
		return true
	}
	for _, capability := range []int{unix.CAP_SYS_ADMIN, unix.CAP_SYS_PTRACE, unix.CAP_DAC_READ_SEARCH, unix.CAP_SYSLOG} {
		if sets[capability/32].Effective&(1<<(capability%32)) == 0 {
			return true
		}
	}
	return false
}
