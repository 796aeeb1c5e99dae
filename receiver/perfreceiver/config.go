package perfreceiver

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/collector/confmap"

	"github.com/otelcol-perf/otelcol-perf/internal/budget"
	"github.com/otelcol-perf/otelcol-perf/internal/configkeys"
	"github.com/otelcol-perf/otelcol-perf/internal/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/target"
)

const (
	defaultFrequency = 19
	// maxFrequency keeps a slip of the keyboard from costing a node several percent of its CPU.
	maxFrequency = 1000
	minInterval  = time.Second
	maxInterval  = time.Hour
	maxBudgetMiB = 16384
)

// Config configures the perf receiver.
type Config struct {
	// CollectionInterval is how much time each profile covers.
	CollectionInterval time.Duration `mapstructure:"collection_interval"`
	// RootPath is where the host's /proc and /sys are mounted.
	RootPath string `mapstructure:"root_path"`
	// Cgroups selects what is profiled.
	Cgroups CgroupsConfig `mapstructure:"cgroups"`
	// Samplers says which events are sampled, and how often.
	Samplers []SamplerConfig `mapstructure:"samplers"`
	// Attributes are added to every target, and win over discovered ones.
	Attributes map[string]string `mapstructure:"attributes"`
	// Debuginfod lists servers of debug files. There are none by default.
	Debuginfod DebuginfodConfig `mapstructure:"debuginfod"`
	// MemoryBudgetMiB bounds the receiver's caches, tables and BPF maps together.
	MemoryBudgetMiB int `mapstructure:"memory_budget_mib"`

	_ struct{}
}

// CgroupsConfig selects cgroups by globs on their paths.
type CgroupsConfig struct {
	// Include lists what is profiled. /a/** covers /a and everything below it.
	Include []string `mapstructure:"include"`
	// Exclude wins over Include, and takes everything below a match with it.
	Exclude []string `mapstructure:"exclude"`

	_ struct{}
}

// SamplerConfig is one event with its rate.
type SamplerConfig struct {
	// Event is the event's name, as perf spells it.
	Event string `mapstructure:"event"`
	// Frequency is the number of samples per second on each busy CPU.
	Frequency int `mapstructure:"frequency"`

	_ struct{}
}

// Unmarshal implements confmap.Unmarshaler.
func (c *Config) Unmarshal(conf *confmap.Conf) error { return configkeys.Unmarshal(conf, c) }

// Unmarshal implements confmap.Unmarshaler.
func (c *CgroupsConfig) Unmarshal(conf *confmap.Conf) error { return configkeys.Unmarshal(conf, c) }

// Unmarshal implements confmap.Unmarshaler. It fills in what an entry leaves out.
func (c *SamplerConfig) Unmarshal(conf *confmap.Conf) error {
	*c = defaultSampler()
	if fraction, ok := conf.Get("frequency").(float64); ok && fraction != float64(int(fraction)) {
		return fmt.Errorf("frequency: %v is not a whole number of samples per second", fraction)
	}
	return configkeys.Unmarshal(conf, c)
}

func defaultSampler() SamplerConfig {
	return SamplerConfig{Event: perf.CPUClock.Name, Frequency: defaultFrequency}
}

// Validate names each wrong key, with what is allowed.
func (c *Config) Validate() error {
	var errs []error
	if c.CollectionInterval < minInterval || c.CollectionInterval > maxInterval {
		errs = append(errs, fmt.Errorf("collection_interval: %v is not from 1s to 1h (give a unit, as in 10s)", c.CollectionInterval))
	}
	if c.MemoryBudgetMiB < budget.MinMiB || c.MemoryBudgetMiB > maxBudgetMiB {
		errs = append(errs, fmt.Errorf("memory_budget_mib: %d is not from %d to %d", c.MemoryBudgetMiB, budget.MinMiB, maxBudgetMiB))
	}
	if !path.IsAbs(c.RootPath) {
		errs = append(errs, fmt.Errorf("root_path: %q is not an absolute path, such as / or /host", c.RootPath))
	}
	for _, key := range slices.Sorted(maps.Keys(c.Attributes)) {
		if key == "" || c.Attributes[key] == "" {
			errs = append(errs, fmt.Errorf("attributes: %q: neither a name nor its value may be empty", key))
		}
	}
	errs = append(errs, c.Debuginfod.check())
	_, filterErr := c.filter()
	_, samplerErr := c.sampler()
	return errors.Join(append(errs, filterErr, samplerErr)...)
}

func (c *Config) filter() (filter target.Filter, err error) {
	if len(c.Cgroups.Include) == 0 {
		return filter, errors.New(`cgroups::include: nothing would be profiled: list at least one glob, or leave the key out for "/**"`)
	}
	if filter.Include, err = target.ParseGlobs(c.Cgroups.Include); err != nil {
		return filter, fmt.Errorf("cgroups::include%w", err)
	}
	if filter.Exclude, err = target.ParseGlobs(c.Cgroups.Exclude); err != nil {
		return filter, fmt.Errorf("cgroups::exclude%w", err)
	}
	return filter, nil
}

func (c *Config) sampler() (perf.Sampler, error) {
	if len(c.Samplers) == 0 {
		return perf.Sampler{}, errors.New("samplers: nothing would be sampled: list one, or leave the key out for cpu-clock at 19 Hz")
	}
	var sampler perf.Sampler
	for i, s := range c.Samplers {
		event, ok := perf.LookupEvent(strings.ReplaceAll(strings.ToLower(s.Event), "_", "-"))
		switch {
		case !ok:
			return sampler, fmt.Errorf("samplers[%d]::event: %q is unknown: the events are %s", i, s.Event, strings.Join(perf.EventNames(), ", "))
		case s.Frequency < 1 || s.Frequency > maxFrequency:
			return sampler, fmt.Errorf("samplers[%d]::frequency: %d is not from 1 to %d samples per second", i, s.Frequency, maxFrequency)
		case event == sampler.Event:
			return sampler, fmt.Errorf("samplers[%d]: never used, since an earlier %s entry takes every target: keep one", i, event.Name)
		}
		sampler = perf.Sampler{Event: event, Frequency: s.Frequency}
	}
	return sampler, nil
}
