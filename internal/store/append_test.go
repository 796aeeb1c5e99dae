package store

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

// Whatever is acknowledged adds up the same in a query, and opens in pprof.
func FuzzAppend(f *testing.F) {
	for _, pd := range goldenMessages() {
		seed, err := new(pprofile.ProtoMarshaler).MarshalProfiles(pd)
		require.NoError(f, err)
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		pd, err := new(pprofile.ProtoUnmarshaler).UnmarshalProfiles(data)
		if err != nil {
			return
		}
		if _, err = admit(pd); err != nil {
			return
		}
		s := openStore(t, t.TempDir(), Options{})
		appended, err := s.Append(t.Context(), pd)
		if errors.Is(err, ErrRefused) || appended.Duplicates+appended.Refused > 0 {
			return
		}
		require.NoError(t, err)
		var want int64
		for in := range allProfiles(pd) {
			if typeOf(in.profile, otlpprofile.Tables{ProfilesDictionary: pd.Dictionary()}) == (SampleType{"cpu", "nanoseconds"}) {
				for _, sample := range in.profile.Samples().All() {
					want += otlpprofile.SampleValue(sample)
				}
			}
		}
		sel := all("cpu/nanoseconds")
		sel.To, sel.Ongoing = epoch.AddDate(1000, 0, 0), true
		_, selected := s.query(sel)
		if len(selected.Others) == 0 && !selected.Averaged {
			require.Equal(t, want, selected.Total)
		}
		require.Empty(t, s.damage)
		foldFiles(t, s.dir, "cpu")
	})
}
