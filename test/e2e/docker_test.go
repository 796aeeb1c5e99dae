//go:build e2e && linux

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func (b *box) startDocker(built images) {
	b.serve("docker", "dockerd --storage-driver=overlay2 --bridge=none --iptables=false --ip-forward=false --ip-masq=false --oom-score-adjust=0")
	b.until("docker load --input %s", built.agent)
	b.run("docker load --input %s", built.workload)
}

func TestDocker(t *testing.T) {
	b := newBox(t, true)
	b.startDocker(buildImages(t))
	b.run("docker run --detach --network=none --name=before --cpus=0.2 --user=1000 %s plain 3600000", workloadImage)

	// The command is the documented one, in its form for Debian's Docker.
	_, command, _ := strings.Cut(b.read("../../docs/deployment.md"), "```sh\ndocker run ")
	command, _, _ = strings.Cut(command, "\n```")
	command = strings.Replace(command, "--cap-add=BPF --cap-add=PERFMON --cap-add=CHECKPOINT_RESTORE", "--cap-add=SYS_ADMIN", 1)
	b.run("docker run %s --config='yaml:%s'", command, quick)
	t.Cleanup(func() { t.Log(b.run("docker logs otelcol-perf")) })
	a := b.agent()
	a.hasCapabilities(unix.CAP_SYS_ADMIN)
	a.seesWork("before", cpuMetric, map[string]string{
		"container.name": "before", "container.id": b.run("docker inspect --format '{{.Id}}' before"),
		"container.image.name": "localhost/workload", "service.version": "1.2.3", "host.name": "node",
	})

	b.run("docker run --detach --network=none --name=shop-web-1 --cpus=0.2 --label=com.docker.compose.service=web %s plain 3600000", workloadImage)
	a.seesWork("web", cpuMetric, map[string]string{"container.name": "shop-web-1"})

	b.run("docker run --rm --network=none --name=brief %s plain 2000", workloadImage)
	waitFor(t, "a container that lived two seconds", func() bool { return a.samples("service.name", "brief").In("descend").CPU() > 1800*time.Millisecond })

	b.run("docker rm --force before")
	waitFor(t, "a removed container's series to end", func() bool { return a.series(cpuMetric, fmt.Sprintf("job=%q", "before")) == nil })
}
