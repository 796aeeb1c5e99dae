//go:build linux && (amd64 || arm64)

package distribution

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// BenchmarkWatchingPods is what the watch adds to the agent's peak memory, with
// 250 pods of 20 KiB and two containers each, ten of which change every second.
func BenchmarkWatchingPods(b *testing.B) {
	const pods = 250
	top, api := testbed.NewCgroup(b), testbed.NewKubeAPI(b)
	kubepods, padding := top.Child("kubepods"), strings.Repeat("{name: SOME_VARIABLE, value: a-value-of-a-usual-length-0123456789},", 150)
	put := func(i, restarts int) {
		api.Put(fmt.Sprint(i), fmt.Sprintf(`{
			metadata: {name: web-5d9c-%[1]d, namespace: shop, uid: %08[1]d-0000-0000-0000-000000000000, labels: {pod-template-hash: 5d9c},
				ownerReferences: [{kind: ReplicaSet, name: web-5d9c, controller: true}]},
			spec: {nodeName: node, containers: [{name: app, image: "shop/web:1.2", env: [%[3]s]}, {name: proxy, image: "envoy:1.30", env: [%[3]s]}]},
			status: {containerStatuses: [{name: app, containerID: "containerd://a%063[1]d"},
				{name: proxy, containerID: "containerd://b%063[1]d", lastState: {terminated: {containerID: "containerd://c%031[1]d%032[2]d"}}}]}}`, i, restarts, padding))
	}
	for i := range pods {
		put(i, 0)
		pod := kubepods.Child(fmt.Sprintf("pod%08d-0000-0000-0000-000000000000", i))
		pod.Child(fmt.Sprintf("a%063d", i)).Start("sleep", "3600")
		pod.Child(fmt.Sprintf("b%063d", i)).Start("sleep", "3600")
	}
	peak := func(enabled bool) (kib int) {
		a := newAgent(b)
		a.config = "{service: {pipelines: {metrics: {exporters: [debug]}}}, exporters: {debug: {}}}"
		a.start(fmt.Sprintf(`cgroups: {include: ["%s/**"]}, identity: {kubernetes: {enabled: %t, endpoint: %q, node_name: node}}`, top.Path, enabled, api.URL))
		defer a.Kill()
		for change := range 300 {
			put(change%pods, change+1)
			time.Sleep(100 * time.Millisecond)
			kib = max(kib, sumField(b, a.PID, "status", "RssAnon"))
		}
		require.Equal(b, enabled, a.count("identity_up") == 1)
		return kib
	}
	without := peak(false)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(peak(true)-without)/1024, "MiB")
}
