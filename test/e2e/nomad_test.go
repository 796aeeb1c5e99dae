//go:build e2e && linux

package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"
)

func TestNomad(t *testing.T) {
	built := buildImages(t)
	t.Run("v1", func(t *testing.T) { testNomad(t, newBox(t, false), built) })
	// Nomad makes raw_exec's cgroup in v1 alone where it finds both kinds.
	t.Run("hybrid", func(t *testing.T) { testNomad(t, newBox(t, true), built) })
}

func testNomad(t *testing.T, b *box, built images) {
	b.startDocker(built)

	// The plugin's settings are the documented ones, in their form for Debian's Docker.
	_, plugin, _ := strings.Cut(b.read("../../docs/deployment.md"), "```hcl\n")
	plugin, _, _ = strings.Cut(plugin, "```")
	b.write("agent.hcl", strings.Replace(plugin, `"bpf"`, `"sys_admin"`, 1)+fmt.Sprintf(`
		data_dir = "/var/lib/nomad"
		disable_update_check = true
		consul {
			auto_advertise = false
			client_auto_join = false
			server_auto_join = false
		}
		client {
			network_interface = "lo"
			cpu_total_compute = 4000
			options = { "fingerprint.denylist" = "consul,vault,env_aws,env_azure,env_digitalocean,env_gce" }
			chroot_env {
				%q = "/bin"
				"/etc/passwd" = "/etc/passwd"
			}
		}`, filepath.Dir(built.stacksProgram)))
	b.serve("nomad", "nomad agent -dev -config=agent.hcl")
	b.until("nomad node status | grep ready")
	b.run("nomad job run -detach -var sys_admin=true -var 'config=%s' %s", quick, shipped(t, "../../deploy/nomad/otelcol-perf.nomad.hcl"))
	t.Cleanup(func() {
		t.Log(b.run("nomad job status otelcol-perf; nomad alloc logs -stderr -job otelcol-perf || true"))
	})
	a := b.agent()
	a.hasCapabilities(unix.CAP_SYS_ADMIN)

	configs := map[string]string{
		"exec":     `command = "/bin/stacks"`,
		"raw_exec": fmt.Sprintf("command = %q", built.stacksProgram),
		"docker":   fmt.Sprintf("image = %q\nnetwork_mode = \"none\"", workloadImage),
	}
	var tasks string
	for driver, config := range configs {
		tasks += fmt.Sprintf("task \"with-%s\" {\ndriver = %[1]q\nconfig {\n%s\nargs = [%s]\n}\n}\n", driver, config, busy)
	}
	b.write("job.hcl", "job \"billing\" {\nnamespace = \"finance\"\ngroup \"workers\" {\n"+tasks+"}\n}\n")
	b.run("nomad namespace apply finance; nomad job run -detach job.hcl")
	b.until("nomad job allocs -namespace finance billing | grep running")
	allocation := b.run("nomad job allocs -namespace finance -t '{{range .}}{{.ID}}{{end}}' billing")
	for driver := range configs {
		metric := cpuMetric
		if driver == "raw_exec" { // it has only a freezer cgroup, for which the kernel keeps no statistics
			metric = counterMetric
		}
		a.seesWork("with-"+driver, metric, map[string]string{
			"nomad.namespace.name": "finance", "nomad.job.name": "billing", "nomad.group.name": "workers",
			"nomad.task.name": "with-" + driver, "nomad.alloc.id": allocation,
		})
	}

	b.run("nomad job stop -detach -purge -namespace finance billing")
	waitFor(t, "a stopped job's series to end", func() bool { return a.series(counterMetric, `nomad_job_name="billing"`) == nil })
	assert.NotContains(t, b.run("nomad alloc logs -stderr -job otelcol-perf"), "Samples were lost", "what runs outside the box is no loss")
}
