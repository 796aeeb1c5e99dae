package backends

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/open-telemetry/opentelemetry-collector-contrib/extension/bearertokenauthextension"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumererror"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed/fakebackend"
)

func TestAnEndpointWorksAsPeopleTypeIt(t *testing.T) {
	eachBackend(t, func(t *testing.T, b backend, server *fakebackend.Server) {
		forms := []string{"%s", "%s/", "http://%s", "http://%s//", "HTTP://%s", " %s\n"}
		if b.name == "pyroscope" {
			forms = append(forms, "%s/ingest", "http://%s/push.v1.PusherService/Push", "http://user:secret@%s")
		}
		pd, _ := fakebackend.Stacks("api", start, 1)
		for i, form := range forms {
			b.start(t, fmt.Sprintf(form, server.Address), noQueue, nil).send(pd)
			assert.Len(t, server.Profiles(), i+1, form)
		}
	})
}

func TestTLSATokenAndATenantReachTheBackend(t *testing.T) {
	eachBackend(t, func(t *testing.T, b backend, plain *fakebackend.Server) {
		donor := httptest.NewTLSServer(nil) // for its certificate
		donor.Close()
		server := b.serve(t, "", &tls.Config{Certificates: donor.TLS.Certificates})
		ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})
		settings := fmt.Sprintf("%s, tenant: shop, tls: {ca_pem: %q}, auth: {authenticator: bearertokenauth}", noQueue, ca)
		pd, _ := fakebackend.Stacks("api", start, 1)
		b.start(t, server.Address, settings, withExtension(t, bearertokenauthextension.NewFactory(), "token: secret")).send(pd)
		require.Len(t, server.Profiles(), 1)
		assert.Equal(t, "shop", server.Profiles()[0].Tenant)
		assert.Equal(t, "Bearer secret", server.Profiles()[0].Authorization)

		assert.ErrorContains(t, b.start(t, "https://"+server.Address, noQueue, nil).offer(pd), "unknown authority")
		assert.ErrorContains(t, b.start(t, "https://"+plain.Address, noQueue, nil).offer(pd), "begin the endpoint with http://")
	})
}

func TestPyroscopesAnswerDecidesOnARetry(t *testing.T) {
	pd, _ := fakebackend.Stacks("api", start, 1)
	for _, c := range []struct {
		status             int
		header, value, say string
		permanent          bool
	}{
		{200, "Content-Type", "text/html", "check that endpoint is Pyroscope's own address", true},
		{302, "Location", "/login", `set endpoint after "/login"`, true},
		{400, "", "", `400 Bad Request: "why\n"`, true},
		{401, "", "", "check tenant", true},
		{404, "", "", "check that endpoint", true},
		{429, "Retry-After", "7", "Throttle (7s)", false},
		{503, "Retry-After", "99999", "Throttle (5m0s)", false},
		{500, "", "", "why", false},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(c.header, c.value)
			w.WriteHeader(c.status)
			_, _ = w.Write([]byte(`{"message": "why\n"}`))
		}))
		err := pyroscope.start(t, "user:secret@"+server.Listener.Addr().String(), noQueue, nil).offer(pd)
		server.Close()
		require.ErrorContains(t, err, c.say)
		assert.NotContains(t, err.Error(), "secret")
		assert.Equal(t, c.permanent, consumererror.IsPermanent(err), c.status)
	}
}

func TestAWrongConfigurationNamesTheCause(t *testing.T) {
	const ok = "endpoint: backend, "
	eachBackend(t, func(t *testing.T, b backend, _ *fakebackend.Server) {
		cases := map[string]string{
			``:                                       "endpoint: must be set, such as http://" + b.name,
			`url: x`:                                 `unknown key "url"`,
			`endpoint: "grpc://x:1"`:                 "the scheme must be http or https",
			`endpoint: ":4040"`:                      "must have a host",
			`endpoint: "x:99999"`:                    "the port must be from 1 to 65535",
			`endpoint: "u:secret@x:port"`:            `invalid port ":port"`,
			`endpoint: "x/?a=b"`:                     "nothing after ?",
			ok + `tenant: "a b"`:                     "tenant: must be printable",
			ok + `exclude_attributes: ["["]`:         "exclude_attributes: ",
			ok + `limits: {labels: 3}`:               "limits::labels: must be from 10",
			ok + `limits: {size: 3}`:                 `unknown key "size": the keys are labels, samples, size_kib`,
			ok + `sending_queue: {queue_size: 1000}`: "queue_size: counts bytes",
			ok + `sending_queue: {batch: {}}`:        "batch: must be left out",
			ok + `sending_queue: {storage: s}, retry_on_failure: {enabled: false}`: "retry_on_failure: must be enabled",
		}
		if b.name == "parca" {
			cases[`endpoint: "x:7070/api"`] = "gRPC takes no path"
			cases[`endpoint: "u:secret@x:7070"`] = "use auth or headers"
			cases[`endpoint: "http://x", tls: {ca_file: ca.pem}`] = "begin it with https://"
			cases[ok+`debuginfo: {enabled: true}`] = `unknown key "enabled": the keys are upload, `
			cases[ok+`debuginfo: {max_file_size_mib: 0}`] = "debuginfo::max_file_size_mib: must be"
		}
		for yaml, want := range cases {
			err := testbed.LoadConfig("{"+yaml+"}", b.factory.CreateDefaultConfig())
			require.ErrorContains(t, err, want, yaml)
			assert.NotContains(t, err.Error(), "secret")
		}
	})
}
