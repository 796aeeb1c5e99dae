package cumulativemergeprocessor

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func TestAWrongKeyIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"initial: keep":                    `unknown key "initial": the keys are rules, initial_value,`,
		"initial_value: first":             `initial_value: "first" is not drop, keep or auto`,
		"max_staleness: 60":                "max_staleness: 60ns is less than 1s",
		"memory_budget_mib: 0":             "memory_budget_mib: 0 is not from 1",
		"rules: [{unit: bytes}]":           "rules[0]::type: name a sample type",
		"rules: [{sample_type: anything}]": "the keys are type, unit, with_duration",
	} {
		assert.ErrorContains(t, testbed.LoadConfig(text, createDefaultConfig()), want)
	}
}

func TestRulesReplaceTheDefaults(t *testing.T) {
	for text, want := range map[string][]RuleConfig{"rules: [{type: ' faults '}]": {{Type: "faults"}}, "rules: []": {}} {
		config := createDefaultConfig().(*Config)
		require.NoError(t, testbed.LoadConfig(text, config))
		assert.Equal(t, want, config.Rules)
	}
}
