package mesosreceiver

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/confmap"

	"github.com/otelcol-perf/otelcol-perf/internal/support/configkeys"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/mesos"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming/apiclient"
)

const (
	minTimeout     = 10 * time.Millisecond
	maxConcurrency = 1024
)

// hostOrDomain has no other wildcard, since 10.1.* would also match the name 10.1.example.net.
var hostOrDomain = regexp.MustCompile(`^(\*\.)?[\w-]+(\.[\w-]+)*$`)

// Config configures the mesos receiver.
type Config struct {
	// CollectionInterval is the time between polls of each agent, and of the master.
	CollectionInterval time.Duration `mapstructure:"collection_interval"`
	// Agents are the URLs to poll.
	Agents []string `mapstructure:"agents"`
	// Master, in place of Agents, is the URL of a master whose agents are polled.
	Master string `mapstructure:"master"`
	// TrustedHosts are the hosts, domains and networks that are sent credentials when the master names them.
	TrustedHosts []string `mapstructure:"trusted_hosts"`
	// Concurrency is how many healthy agents are polled at once.
	Concurrency int `mapstructure:"concurrency"`
	// Client has the TLS, auth, headers and timeout of every request.
	Client confighttp.ClientConfig `mapstructure:",squash"`

	_ struct{}
}

// Unmarshal implements confmap.Unmarshaler.
func (c *Config) Unmarshal(conf *confmap.Conf) error { return configkeys.Unmarshal(conf, c) }

// Validate names each wrong key, with what is allowed.
func (c *Config) Validate() error {
	var errs []error
	if c.CollectionInterval < time.Second || c.CollectionInterval > time.Hour {
		errs = append(errs, fmt.Errorf("collection_interval: %v is not from 1s to 1h (give a unit, as in 15s)", c.CollectionInterval))
	}
	if c.Client.Timeout < minTimeout || c.Client.Timeout > apiclient.Timeout {
		errs = append(errs, fmt.Errorf("timeout: %v is not from %v to %v (give a unit, as in 5s)", c.Client.Timeout, minTimeout, apiclient.Timeout))
	}
	if c.Concurrency < 1 || c.Concurrency > maxConcurrency {
		errs = append(errs, fmt.Errorf("concurrency: %d is not from 1 to %d", c.Concurrency, maxConcurrency))
	}
	if c.Client.Endpoint != "" {
		errs = append(errs, errors.New("endpoint: not used here: give agents or master"))
	}
	if len(c.TrustedHosts) > 0 && c.Master == "" {
		errs = append(errs, errors.New("trusted_hosts: only for master: listed agents are always trusted"))
	}
	for i, pattern := range c.TrustedHosts {
		if _, err := netip.ParsePrefix(pattern); err != nil && !hostOrDomain.MatchString(pattern) {
			errs = append(errs, fmt.Errorf("trusted_hosts[%d]: %q is not a host, a domain such as *.example.com, or a network such as 10.1.0.0/16", i, pattern))
		}
	}
	_, _, err := c.servers()
	return errors.Join(append(errs, err)...)
}

// servers returns either the agents or the master.
func (c *Config) servers() (agents []mesos.Agent, master *url.URL, err error) {
	switch {
	case (len(c.Agents) == 0) == (c.Master == ""):
		return nil, nil, errors.New(`agents, master: give exactly one, as in agents: ["http://localhost:5051"]`)
	case len(c.Agents) > mesos.MaxItems:
		return nil, nil, fmt.Errorf("agents: %d are more than %d", len(c.Agents), mesos.MaxItems)
	case c.Master != "":
		master, err = parseURL("master", c.Master)
		return nil, master, err
	}
	var errs []error
	seen := map[string]int{}
	for i, text := range c.Agents {
		u, err := parseURL(fmt.Sprintf("agents[%d]", i), text)
		if err != nil {
			errs = append(errs, err)
		} else if first, taken := seen[addressOf(u)]; taken {
			errs = append(errs, fmt.Errorf("agents[%d]: the same as agents[%d]", i, first))
		} else {
			seen[addressOf(u)], agents = i, append(agents, mesos.Agent{URL: u})
		}
	}
	return agents, nil, errors.Join(errs...)
}

func parseURL(key, text string) (*url.URL, error) {
	// The text is not repeated, since it may hold a password.
	wrong := fmt.Errorf("%s: not an http or https URL without a query, such as http://localhost:5051", key)
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.ContainsAny(text, "?#") {
		return nil, wrong
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16); err != nil || port == 0 {
		return nil, wrong
	}
	u.Path = strings.TrimSuffix(u.Path, "/")
	return u, nil
}

// addressOf tells agents apart. It holds no credential.
func addressOf(u *url.URL) string { return u.Host + u.Path }
