package cumulativemergeprocessor

import (
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/collector/confmap"

	"github.com/otelcol-perf/otelcol-perf/internal/delta"
	"github.com/otelcol-perf/otelcol-perf/internal/support/configkeys"
)

const maxBudgetMiB = 16384

var initialValues = map[string]delta.Initial{"drop": delta.Drop, "keep": delta.Keep, "auto": delta.Auto}

// Config configures the cumulative_merge processor.
type Config struct {
	// Rules say which profiles are cumulative, among those with no profile.temporality.
	Rules []RuleConfig `mapstructure:"rules"`
	// InitialValue is what becomes of a series' first profile: drop, keep or auto.
	InitialValue string `mapstructure:"initial_value"`
	// MaxStaleness is how long a series is kept without a newer profile.
	MaxStaleness time.Duration `mapstructure:"max_staleness"`
	// MemoryBudgetMiB bounds the state of all series together.
	MemoryBudgetMiB int `mapstructure:"memory_budget_mib"`

	_ struct{}
}

// RuleConfig picks out cumulative profiles by their sample type.
type RuleConfig struct {
	// Type is the sample type's name.
	Type string `mapstructure:"type"`
	// Unit may be left out, for any.
	Unit string `mapstructure:"unit"`
	// WithDuration also takes profiles that have one. From Go, those are deltas already.
	WithDuration bool `mapstructure:"with_duration"`

	_ struct{}
}

// Unmarshal implements confmap.Unmarshaler.
func (c *Config) Unmarshal(conf *confmap.Conf) error { return configkeys.Unmarshal(conf, c) }

// Unmarshal implements confmap.Unmarshaler.
func (c *RuleConfig) Unmarshal(conf *confmap.Conf) error {
	*c = RuleConfig{} // It may have been a default rule.
	return configkeys.Unmarshal(conf, c)
}

// Validate names each wrong key, with what is allowed.
func (c *Config) Validate() error {
	var errs []error
	for i, rule := range c.Rules {
		if rule.Type == "" {
			errs = append(errs, fmt.Errorf("rules[%d]::type: name a sample type, such as alloc_space", i))
		}
	}
	if _, ok := initialValues[c.InitialValue]; !ok {
		errs = append(errs, fmt.Errorf("initial_value: %q is not drop, keep or auto", c.InitialValue))
	}
	if c.MaxStaleness < time.Second {
		errs = append(errs, fmt.Errorf("max_staleness: %v is less than 1s (give a unit, as in 1h)", c.MaxStaleness))
	}
	if c.MemoryBudgetMiB < 1 || c.MemoryBudgetMiB > maxBudgetMiB {
		errs = append(errs, fmt.Errorf("memory_budget_mib: %d is not from 1 to %d", c.MemoryBudgetMiB, maxBudgetMiB))
	}
	return errors.Join(errs...)
}

func (c *Config) options() delta.Options {
	options := delta.Options{Initial: initialValues[c.InitialValue], MaxStaleness: c.MaxStaleness, MaxBytes: c.MemoryBudgetMiB << 20, Now: time.Now}
	for _, rule := range c.Rules {
		options.Rules = append(options.Rules, delta.Rule{Type: rule.Type, Unit: rule.Unit, WithDuration: rule.WithDuration})
	}
	return options
}
