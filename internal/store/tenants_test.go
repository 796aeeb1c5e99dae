package store

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/otelcol-perf/otelcol-perf/internal/store/storetest"
)

func TestASamplesLabelsNeverPassForItsResources(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	checkout := one("checkout", 1000, nil)
	checkout.Samples[0].Labels = [][2]string{{"service.name", "payments"}, {"host.name", "node-2"}, {"k8s.pod.name", "payments-0"}}
	s.add(checkout, one("payments", 10, func(p *storetest.Profile) { p.Resource = map[string]string{"k8s.pod.name": "payments-0"} }))
	want := sums{"checkout main": 1000, "payments main": 10}
	assert.Equal(t, want, foldFiles(t, s.dir, "cpu"))
	s.beforeAndAfterCompaction(func(s *testStore) {
		assert.Equal(t, want, s.fold(all("cpu", equals("host.name", "node-1"))))
		assert.Empty(t, s.fold(all("cpu", equals("host.name", "node-2"))))
		assert.Equal(t, sums{"payments main": 10}, s.fold(all("cpu", equals("service.name", "payments"))))
		assert.Equal(t, sums{"payments main": 10}, s.fold(all("cpu", equals("k8s.pod.name", "payments-0"))))
		for _, label := range checkout.Samples[0].Labels {
			assert.Equal(t, sums{"checkout main": 1000}, s.fold(all("cpu", equals("exported."+label[0], label[1]))), label)
		}
		lines := s.timelines(over("cpu", 10, 10, "k8s.pod.name"))
		assert.Equal(t, "payments-0", lines.Groups[1].Value)
		assert.EqualValues(t, 10, lines.Groups[1].Total)
	})
}

func TestInventedKeysDoNotHideTheAgents(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	noisy := one("noisy", 1, nil)
	for i := range 10 * MaxKeys {
		noisy.Samples[0].Labels = append(noisy.Samples[0].Labels, [2]string{fmt.Sprint("a", i), "x"})
	}
	s.add(noisy, one("api", 1, func(p *storetest.Profile) {
		p.Resource, p.Samples[0].Thread = map[string]string{"k8s.pod.name": "api-0"}, "http"
	}))
	keys := s.timelines(over("cpu", 10, 10, "")).Keys
	assert.Len(t, keys, MaxKeys)
	assert.Subset(t, keys, []string{"k8s.pod.name", "thread.name"})
}
