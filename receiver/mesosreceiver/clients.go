package mesosreceiver

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configauth"
	"go.opentelemetry.io/collector/config/configoptional"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming/apiclient"
)

// clients keeps credentials from hosts that only a server has named: anything that registers as an agent is polled.
type clients struct {
	trusted, anonymous *http.Client
	// master is nil if the agents are listed.
	master       *url.URL
	trustedHosts []string
}

func newClients(ctx context.Context, config *Config, master *url.URL, host component.Host, settings component.TelemetrySettings) (c *clients, err error) {
	// With these, confighttp would add histograms for every agent.
	settings.MeterProvider, settings.TracerProvider = nil, nil
	c = &clients{master: master, trustedHosts: config.TrustedHosts}
	if c.trusted, err = config.Client.ToClient(ctx, host.GetExtensions(), settings); err != nil {
		return nil, err
	}
	bare := config.Client
	bare.Auth, bare.Headers, bare.Middlewares = configoptional.None[configauth.Config](), nil, nil
	if c.anonymous, err = bare.ToClient(ctx, host.GetExtensions(), settings); err != nil {
		return nil, err
	}
	c.trusted.CheckRedirect, c.anonymous.CheckRedirect = apiclient.NoRedirects, apiclient.NoRedirects
	return c, nil
}

func (c *clients) trusts(u *url.URL) bool {
	if c.master == nil || u.Host == c.master.Host {
		return true
	}
	address, _ := netip.ParseAddr(u.Hostname())
	return slices.ContainsFunc(c.trustedHosts, func(pattern string) bool {
		if network, err := netip.ParsePrefix(pattern); err == nil {
			return network.Contains(address)
		}
		host := strings.ToLower(u.Hostname())
		if suffix, isDomain := strings.CutPrefix(strings.ToLower(pattern), "*"); isDomain {
			return !address.IsValid() && strings.HasSuffix(host, suffix)
		}
		return strings.EqualFold(pattern, host)
	})
}

func (c *clients) connect(u *url.URL) *apiclient.Client {
	if !c.trusts(u) {
		return &apiclient.Client{HTTP: c.anonymous, Endpoint: u.String()}
	}
	endpoint := *u
	if c.master != nil {
		endpoint.User = c.master.User
	}
	return &apiclient.Client{HTTP: c.trusted, Endpoint: endpoint.String()}
}

// explain adds the likely cause to a refusal by a host that was sent no credentials.
func (c *clients) explain(err error, from *url.URL) error {
	if apiclient.HasStatus(err, http.StatusUnauthorized) && !c.trusts(from) {
		return fmt.Errorf("%w: it was sent no credentials, since it is not in trusted_hosts", err)
	}
	return err
}

func (c *clients) close() {
	c.trusted.CloseIdleConnections()
	c.anonymous.CloseIdleConnections()
}
