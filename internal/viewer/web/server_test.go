package web

import (
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/confmap"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func listener(t *testing.T, settings map[string]any) Listener {
	l := Listener{Server: confighttp.NewDefaultServerConfig()}
	require.NoError(t, confmap.NewFromStringMap(settings).Unmarshal(&l.Server))
	return l
}

func TestBeyondLoopbackThereMustBeAnAuthenticatorOrAnOptOut(t *testing.T) {
	for endpoint, exposed := range map[string]bool{
		"": false, "localhost:1": false, "127.0.0.2:1": false, "[::1]:1": false, ":1": true, "0.0.0.0:1": true, "[::]:1": true, "192.0.2.1:1": true,
	} {
		l := listener(t, map[string]any{"endpoint": endpoint})
		if exposed {
			assert.ErrorContains(t, l.Validate(), "allow_unauthenticated", endpoint)
		} else {
			assert.NoError(t, l.Validate(), endpoint)
		}
		l.AllowUnauthenticated = true
		assert.NoError(t, l.Validate(), endpoint)
		assert.NoError(t, listener(t, map[string]any{"endpoint": endpoint, "auth::authenticator": "bearertokenauth"}).Validate())
		assert.NoError(t, listener(t, map[string]any{"endpoint": endpoint, "tls::client_ca_file": "ca.pem"}).Validate())
	}
	assert.Error(t, listener(t, map[string]any{"endpoint": ":1", "tls::cert_file": "cert.pem"}).Validate(), "TLS alone keeps nobody out")
}

// A name can resolve to anything, so the address that was bound decides.
func TestTheBoundAddressIsJudgedToo(t *testing.T) {
	server, err := listener(t, map[string]any{"endpoint": ":0"}).Serve(t.Context(), componenttest.NewNopHost(), componenttest.NewNopTelemetrySettings(), http.NotFoundHandler())
	assert.Nil(t, server)
	assert.ErrorContains(t, err, "allow_unauthenticated")
}

func TestAnOptOutOnLoopbackStillRefusesAForeignHost(t *testing.T) {
	l := listener(t, map[string]any{"endpoint": "127.0.0.1:0"})
	l.AllowUnauthenticated = true
	server, err := l.Serve(t.Context(), componenttest.NewNopHost(), componenttest.NewNopTelemetrySettings(), http.NotFoundHandler())
	require.NoError(t, err)
	for host, want := range map[string]int{"localhost": http.StatusNotFound, "example.test": http.StatusForbidden} {
		request, err := http.NewRequest(http.MethodGet, "http://"+server.Address.String(), nil)
		require.NoError(t, err)
		request.Host, request.Close = host, true
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, want, response.StatusCode)
	}
	require.NoError(t, server.Close())
	_, err = net.Dial("tcp", server.Address.String())
	assert.Error(t, err)
}
