//go:build linux

package naming_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming/kubernetes"
)

func TestOfAPodsThousandLabelsOnlyTheChosenAreExported(t *testing.T) {
	api, n := startCluster(t, kubernetes.Options{Labels: []string{"many0", "many999"}, Annotations: []string{"many500"}})
	var many strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&many, "many%d: many-%[1]d, ", i)
	}
	pod := checkout(many.String(), running("containerStatuses", "app", "a"))
	api.Put(uid, strings.Replace(pod, "labels: {", "labels: {"+many.String(), 1))

	attributes := n.named(n.run(podPath+id("a")), "k8s.container.name")
	assert.Equal(t, "checkout", attributes["service.name"])
	maps.DeleteFunc(attributes, func(key, value string) bool { return !strings.Contains(key+value, "many") })
	assert.Equal(t, map[string]string{
		"k8s.pod.label.many0": "many-0", "k8s.pod.label.many999": "many-999", "k8s.pod.annotation.many500": "many-500",
	}, attributes)
	assert.Empty(t, n.logged())
}
