package machine

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

// Host identifies the machine. In a container the agent's own host name is the
// container's, which changes at every restart, so init's files are asked first.
func Host(root string, attributes map[string]string) target.Host {
	name, _ := os.Hostname()
	own, _ := os.Readlink("/proc/self/ns/uts")
	if inits, _ := os.Readlink(filepath.Join(root, "proc/1/ns/uts")); inits != own {
		name = cmp.Or(firstLine(root, "proc/1/root/etc/hostname"), name)
	}
	return target.Host{
		Name:       cmp.Or(attributes[target.HostName], name, "localhost"),
		MachineID:  cmp.Or(firstLine(root, "proc/1/root/etc/machine-id"), firstLine(root, "etc/machine-id")),
		Attributes: attributes,
	}
}

func firstLine(root, name string) string {
	text, _ := os.ReadFile(filepath.Join(root, name))
	line, _, _ := strings.Cut(string(text), "\n")
	return strings.TrimSpace(line)
}
