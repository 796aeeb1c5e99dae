//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func TestPodsAreSampledAndReportedUnderTheirNames(t *testing.T) {
	top, workload, api := testbed.NewCgroup(t), testbed.GoWorkload(t), testbed.NewKubeAPI(t)
	pods := top.Child("kubepods")
	uid := func(digit string) string {
		return strings.ReplaceAll("xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx", "x", digit)
	}
	put := func(digit, name, annotations, containerID string) {
		api.Put(uid(digit), fmt.Sprintf(`{metadata: {name: %s, namespace: shop, uid: %s, annotations: {%s}}, spec: {containers: [{name: app, image: "web:1"}]},
			status: {containerStatuses: [{name: app, containerID: %q}]}}`, name, uid(digit), annotations, containerID))
	}
	put("1", "job", "", "")
	put("2", "private", `otelcol-perf.github.io/exclude: "true"`, "")
	pod := pods.Child("pod" + uid("1"))
	a := startPipelines(t, "profiles metrics", top, configured(t, fmt.Sprintf(`{
		identity: {kubernetes: {enabled: true, endpoint: %q, node_name: node}}, counters: {events: [faults]}, processes: {enabled: true},
		samplers: [{frequency: 199}, {event: faults, period: 100, match: {k8s.namespace.name: shop}}]}`, api.URL)))
	testbed.WaitFor(t, "the pods", func() bool { return a.names.Status().Up["kubernetes"] })

	pod.Child(strings.Repeat("f", 64)).Start(workload, "beta", "50", "wait").Waiting()
	job := pod.Child(strings.Repeat("a", 64))
	job.Run(workload, "touch", "5000", "alpha", "100")
	job.Remove()
	// The kubelet reports a brief container after it has gone.
	put("1", "job", "", "containerd://"+strings.Repeat("a", 64))
	pods.Child("pod"+uid("2")).Child(strings.Repeat("b", 64)).Run(workload, "gamma", "200")

	api.Answer(http.StatusServiceUnavailable)
	testbed.WaitFor(t, "the warning", func() bool { return len(a.warnings()) > 0 })
	unknown := pods.Child("pod" + uid("3")).Child(strings.Repeat("c", 64))
	unknown.Run(workload, "alpha", "200")
	samples := a.finish()

	named := samples.With("k8s.container.name", "app")
	assert.NotEmpty(t, named.OfType("cpu").In("main.alpha"))
	assert.InEpsilon(t, 5000, int64(named.OfType("page_faults").In("main.touch").CPU()), 0.1, "a match on the pod holds from the first sample")
	assert.Len(t, samples.Of(job.Path), len(named))
	assert.Subset(t, named[0].Labels, map[string]string{"service.name": "job", "container.image.tags": `["1"]`})
	assert.Subset(t, a.reported().Of(job.Path).Named("perf.event.count").Last().Labels, map[string]string{"k8s.container.name": "app", "k8s.pod.name": "job"})
	assert.NotEmpty(t, samples.Of(unknown.Path).With("k8s.pod.uid", uid("3")).In("main.alpha"))
	assert.Empty(t, append(samples.In("main.beta"), samples.In("main.gamma")...), "the pause container, and the pod that opted out")
	assert.Empty(t, a.reported().Where(func(p testbed.Point) bool {
		return p.Labels["cgroup.path"] != job.Path && p.Labels["cgroup.path"] != unknown.Path
	}))
	assert.Len(t, a.warnings(), 1)
	assert.Zero(t, a.count("samples_lost"))
}
