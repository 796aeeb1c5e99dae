package remotewrite

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/config/configtls"
	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"pgregory.net/rapid"
)

func TestByDefaultTheQueueCountsBytesAndRetriesNeverEnd(t *testing.T) {
	config := NewConfig(Limits{Labels: 30, Samples: 1, SizeKiB: 1024}, 1)
	require.NoError(t, config.Check())
	assert.Equal(t, exporterhelper.RequestSizerTypeBytes, config.Queue.Get().Sizer)
	assert.True(t, config.Retry.Enabled)
	assert.Zero(t, config.Retry.MaxElapsedTime)
}

func TestWithoutASchemeOnlyThisMachineIsReachedInTheClear(t *testing.T) {
	for _, c := range []struct {
		endpoint string
		tls      configtls.ClientConfig
		want     string
	}{
		{"backend:4040/", configtls.ClientConfig{}, "https://backend:4040"},
		{"backend:4040/a/", configtls.ClientConfig{Insecure: true}, "http://backend:4040/a"},
		{"https://backend", configtls.ClientConfig{Insecure: true}, "https://backend"},
		{"localhost:4040", configtls.ClientConfig{}, "http://localhost:4040"},
		{"[::1]:4040", configtls.ClientConfig{}, "http://[::1]:4040"},
		{"localhost:4040", configtls.ClientConfig{InsecureSkipVerify: true}, "https://localhost:4040"},
	} {
		u, err := ParseEndpoint(c.endpoint, &c.tls, "")
		require.NoError(t, err)
		assert.Equal(t, c.want, u.String())
	}
}

func FuzzParseEndpoint(f *testing.F) {
	f.Add("user:secret@[::1]:4040/prefix/")
	f.Fuzz(func(t *testing.T, endpoint string) {
		u, err := ParseEndpoint(endpoint, &configtls.ClientConfig{}, "")
		if err != nil {
			require.ErrorContains(t, err, "endpoint: ")
			return
		}
		require.Contains(t, []string{"http", "https"}, u.Scheme)
		require.NotEmpty(t, u.Hostname())
	})
}

func TestAStoredRequestComesBackTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := &request{body: rapid.SliceOfN(rapid.Byte(), 1, 100).Draw(t, "body"), samples: rapid.IntRange(0, 1<<30).Draw(t, "samples")}
		data, err := storedForm{}.Marshal(t.Context(), want)
		require.NoError(t, err)
		_, got, err := storedForm{}.Unmarshal(data)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	})
}

func FuzzStoredForm(f *testing.F) {
	f.Add([]byte{storedVersion, 3, 'x'})
	f.Add([]byte{storedVersion + 1, 3, 'x'})
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, r, err := (storedForm{}).Unmarshal(data); err == nil {
			require.EqualValues(t, storedVersion, data[0])
			require.GreaterOrEqual(t, r.ItemsCount(), 0)
		}
	})
}
