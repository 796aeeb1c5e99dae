package pprofexporter

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/store"
	"github.com/otelcol-perf/otelcol-perf/internal/store/storetest"
)

func TestTheFilesOfManyRestartsAreMergedInTheBackground(t *testing.T) {
	dir, written := t.TempDir(), time.Now()
	for range 10 {
		s, err := store.Open(dir, store.Options{Now: func() time.Time { return written }})
		require.NoError(t, err)
		_, err = s.Append(t.Context(), storetest.Message(storetest.Profile{Service: "api", Samples: []storetest.Sample{{Stack: "main", Value: 1}}}))
		require.NoError(t, errors.Join(err, s.Close()))
	}
	e := start(t, dir)
	require.Eventually(t, func() bool {
		_, err := e.telemetry.GetMetric("otelcol_exporter_pprof_compactions")
		return err == nil
	}, time.Minute, 10*time.Millisecond)
	assert.Equal(t, map[string]int64{"merge": 1}, e.counts("compactions"))
	files, err := filepath.Glob(filepath.Join(dir, "*.pb.gz"))
	require.NoError(t, err)
	assert.Len(t, files, 1)
	assert.Equal(t, map[string]int64{"api main": 10}, e.fold())
}
