package report

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestALabelCannotPassForATargetsAttribute(t *testing.T) {
	target := map[string]string{"team.name": "payments"}
	for _, key := range []string{"service.name", "service_name", "k8s.pod.name", "__name__", "pprof::base", "off_cpu.state", "team.name", "team_name", "go.label.x"} {
		assert.Equal(t, "go.label."+key, labelKey(key, target))
	}
	for _, key := range []string{"tenant", "service", "hostname", "http.route"} {
		assert.Equal(t, key, labelKey(key, target))
	}
}
