package otlpprofile

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestASampleCannotSayWhoseItIsWhereItsResourceDoes(t *testing.T) {
	for _, c := range []struct {
		key      string
		resource []string
		want     string
	}{
		{"service.name", []string{"service.name"}, "exported.service.name"},
		{"service_name", []string{"service.name"}, "exported.service_name"},
		{"k8s.pod.name", []string{"service.name"}, "exported.k8s.pod.name"},
		{"team", []string{"team"}, "exported.team"},
		{"pprof::base", nil, "exported.pprof::base"},
		{"service.name", []string{"host.name"}, "service.name"},
		{"thread.name", []string{"service.name"}, "thread.name"},
		{"services", []string{"service.name"}, "services"},
	} {
		assert.Equal(t, c.want, SampleKey(c.key, func(key string) bool { return slices.Contains(c.resource, key) }))
	}
}

func TestALabelCannotPassForATargetsAttribute(t *testing.T) {
	target := map[string]string{"team.name": "payments"}
	for _, key := range []string{"service.name", "service_name", "k8s.pod.name", "__name__", "pprof::base", "off_cpu.state", "team.name", "team_name", "go.label.x"} {
		assert.Equal(t, "go.label."+key, ProgramLabelKey(key, target))
	}
	for _, key := range []string{"tenant", "service", "hostname", "http.route"} {
		assert.Equal(t, key, ProgramLabelKey(key, target))
	}
}
