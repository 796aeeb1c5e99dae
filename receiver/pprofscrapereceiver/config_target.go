package pprofscrapereceiver

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strconv"
	"strings"

	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/confmap"

	"github.com/otelcol-perf/otelcol-perf/internal/scrape"
	"github.com/otelcol-perf/otelcol-perf/internal/support/configkeys"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

// TargetConfig is one program to scrape.
type TargetConfig struct {
	// Client has the endpoint, and this target's TLS, auth, headers and timeout.
	Client confighttp.ClientConfig `mapstructure:",squash"`
	// Attributes are those of its resource, and win over the defaults.
	Attributes map[string]string `mapstructure:"attributes"`
	// Profiles replaces the receiver's list.
	Profiles []ProfileConfig `mapstructure:"profiles"`

	_ struct{}
}

// Unmarshal implements confmap.Unmarshaler.
func (c *TargetConfig) Unmarshal(conf *confmap.Conf) error {
	*c = TargetConfig{Client: confighttp.NewDefaultClientConfig()}
	return configkeys.Unmarshal(conf, c)
}

// targets returns the targets in order, without their clients.
func (c *Config) targets(host target.Host) ([]scrape.Target, error) {
	profiles, err := resolveProfiles(c.Profiles)
	errs := []error{err}
	var targets []scrape.Target
	resources := map[string]int{}
	for i, config := range c.Targets {
		t := scrape.Target{Profiles: profiles, Timeout: c.Timeout}
		if err := config.resolve(&t, host); err != nil {
			errs = append(errs, fmt.Errorf("targets[%d]::%w", i, err))
			continue
		}
		resource := fmt.Sprintf("%q", t.Attributes)
		if first, taken := resources[resource]; taken {
			errs = append(errs, fmt.Errorf("targets[%d]: the same as targets[%d]: keep one, or give them different attributes", i, first))
		}
		resources[resource], targets = i, append(targets, t)
	}
	return targets, errors.Join(errs...)
}

func (c *TargetConfig) resolve(t *scrape.Target, host target.Host) (err error) {
	if t.Endpoint, err = parseEndpoint(c.Client.Endpoint); err != nil {
		return err
	}
	if c.Profiles != nil {
		if t.Profiles, err = resolveProfiles(c.Profiles); err != nil {
			return err
		}
	}
	if c.Client.Timeout != 0 {
		if t.Timeout = c.Client.Timeout; checkTimeout(t.Timeout) != nil {
			return checkTimeout(t.Timeout)
		}
	}
	for key, value := range c.Attributes {
		if key == "" || value == "" {
			return fmt.Errorf("attributes: %q: neither a name nor its value may be empty", key)
		}
	}
	t.Attributes = c.resource(t.Endpoint, host)
	t.OwnHost = c.Attributes[target.HostName] != ""
	return nil
}

func parseEndpoint(endpoint string) (*url.URL, error) {
	// The text is not repeated, since it may hold a password.
	wrong := errors.New("endpoint: not an http or https URL without a query, such as http://localhost:6060")
	u, err := url.Parse(endpoint)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.RawQuery+u.Fragment != "" {
		return nil, wrong
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16); err != nil || port == 0 {
		return nil, wrong
	}
	if strings.Contains(u.Path, pprofPath+"/") && !strings.HasSuffix(u.Path, pprofPath+"/") {
		return nil, fmt.Errorf("endpoint: leave out %s/ and what follows it, and choose with profiles", pprofPath)
	}
	u.Path = strings.TrimSuffix(strings.TrimSuffix(u.Path, "/"), pprofPath)
	return u, nil
}

func (c *TargetConfig) resource(endpoint *url.URL, host target.Host) map[string]string {
	// A remote target is the same instance whichever agent scrapes it.
	host = host.Reaching(endpoint.Hostname())
	service := cmp.Or(c.Attributes[target.ServiceName], endpoint.Host)
	attributes := map[string]string{
		target.HostName:          host.Name,
		target.ServiceName:       service,
		target.ServiceInstanceID: host.InstanceID(endpoint.Host + endpoint.Path + "\x00" + service),
		"pprof.endpoint":         endpoint.Host + endpoint.Path,
	}
	maps.Copy(attributes, c.Attributes)
	for key, value := range attributes {
		attributes[key] = strings.ToValidUTF8(value, "\uFFFD")
	}
	return attributes
}
