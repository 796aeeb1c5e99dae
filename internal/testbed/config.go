package testbed

import (
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
)

// LoadConfig reads YAML into a component's default configuration and validates it, as the Collector does.
func LoadConfig(text string, config component.Config) error {
	retrieved, err := confmap.NewRetrievedFromYAML([]byte(text))
	if err != nil {
		return err
	}
	conf, err := retrieved.AsConf()
	if err != nil {
		return err
	}
	if err := conf.Unmarshal(config); err != nil {
		return err
	}
	return confmap.Validate(config)
}
