package kubernetes

import (
	"fmt"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming"
)

func TestTheServiceIsNamedByOpenTelemetrysRules(t *testing.T) {
	owner := func(kind, name string) string {
		return fmt.Sprintf("ownerReferences: [{kind: Other, name: x}, {kind: %s, name: %s, controller: true}]", kind, name)
	}
	const name, instance = "app.kubernetes.io/name: name", "app.kubernetes.io/instance: instance"
	for metadata, want := range map[string]map[string]string{
		"annotations: {resource.opentelemetry.io/service.name: mine}, labels: {" + instance + "}":             {"service.name": "mine"},
		"annotations: {resource.opentelemetry.io/service.name: mine, profiles.grafana.com/service_name: old}": {"service.name": "mine"},
		"annotations: {profiles.grafana.com/service_name: old}, labels: {" + instance + "}":                   {"service.name": "old"},
		"labels: {" + name + "," + instance + "}":                                                             {"service.name": "instance"},
		"labels: {" + name + "}," + owner("DaemonSet", "agent"):                                               {"service.name": "name", "k8s.daemonset.name": "agent"},
		owner("StatefulSet", "db-main"):                                                                       {"service.name": "db-main", "k8s.statefulset.name": "db-main"},
		owner("ReplicaSet", "bare-set"):                                                                       {"service.name": "bare-set", "k8s.replicaset.name": "bare-set"},
		owner("Job", "backup-29453760"):                                                                       {"service.name": "backup", "k8s.cronjob.name": "backup", "k8s.job.name": "backup-29453760"},
		owner("Job", "migrate-20251231"):                                                                      {"service.name": "migrate-20251231", "k8s.job.name": "migrate-20251231"},
		owner("Rollout", "custom"):                                                                            {"service.name": "pod"},
	} {
		pod, faults := parsePod(testbed.JSON(t, `metadata: {name: pod, uid: u, creationTimestamp: "2026-01-01T00:00:03Z", `+metadata+"}"), Options{})
		require.Empty(t, faults)
		want["k8s.pod.name"], want["k8s.pod.uid"] = "pod", "u"
		assert.Equal(t, want, pod.Attributes, metadata)
	}
}

func TestAnImagesReferenceIsSplitIntoItsParts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`^([a-z.]{1,8}(:[0-9]{1,4})?/)?[a-z]{1,5}(/[a-z]{1,5})?$`).Draw(t, "name")
		tag, digest := rapid.StringMatching(`^[a-z0-9.]{1,6}$`).Draw(t, "tag"), rapid.StringMatching(`^(@sha256:[0-9a-f]{4})?$`).Draw(t, "digest")
		attributes := map[string]string{}
		require.Equal(t, tag+digest, naming.AddImage(attributes, name+":"+tag+digest))
		require.Equal(t, map[string]string{naming.ImageName: name, naming.ImageTags: tag}, attributes)
	})
}

func FuzzParsePod(f *testing.F) {
	f.Add([]byte(`{"metadata":{"uid":"u","labels":{"a":"b"},"annotations":{"parca.dev/port":"1"},"ownerReferences":[{"kind":"Job","name":"a-1","controller":true}]},
		"spec":{"containers":[{"name":"c","image":"a:1@b"}]},"status":{"containerStatuses":[{"name":"c","containerID":"x://y"}]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		pod, faults := parsePod(data, Options{Labels: []string{"a"}})
		if pod == nil {
			require.NotEmpty(t, faults)
			return
		}
		require.LessOrEqual(t, len(pod.Containers), maxContainers)
		for _, value := range pod.Attributes {
			require.True(t, value != "" && utf8.ValidString(value) && len(value) < 2048)
		}
	})
}
