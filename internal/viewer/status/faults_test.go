package status

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestAFaultIsLoggedOnceAndListedForAnHour(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	faults := NewFaults("pprof", zap.New(core))
	for _, pod := range []string{"a", "b", "c"} {
		faults.Add(map[string]string{"service.name": "checkout", "k8s.pod.name": pod, "secret": "x"}, "labels", "too many")
	}
	assert.Equal(t, 1, logs.Len())

	now := Report{Time: time.Now()}
	faults.Describe(&now)
	require.Len(t, now.Faults, 1)
	assert.Equal(t, map[string]string{"service.name": "checkout", "k8s.pod.name": "c"}, now.Faults[0].Labels)
	assert.EqualValues(t, 3, now.Faults[0].Count)
	assert.Empty(t, now.Notes)

	later := Report{Time: time.Now().Add(faultLifetime + time.Minute)}
	faults.Describe(&later)
	assert.Empty(t, later.Faults)
}

func TestTheListOfFaultsIsBoundedAndSaysSo(t *testing.T) {
	faults := NewFaults("pprof", zap.NewNop())
	for i := range 2 * maxFaults {
		faults.Add(map[string]string{"service.name": strconv.Itoa(i)}, "labels", "too many")
	}
	r := Report{Time: time.Now()}
	faults.Describe(&r)
	assert.Len(t, r.Faults, maxFaults)
	assert.Len(t, r.Notes, 1)
}
