package remotewrite

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/config/configretry"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/exporter/exporterhelper"

	"github.com/otelcol-perf/otelcol-perf/internal/remotewrite/pprofseries"
	"github.com/otelcol-perf/otelcol-perf/internal/support/configkeys"
	"github.com/otelcol-perf/otelcol-perf/internal/support/glob"
)

// TenantHeader carries Config.Tenant.
const TenantHeader = "X-Scope-OrgID"

// Config holds the keys that both exporters have.
type Config struct {
	// Tenant is sent as X-Scope-OrgID.
	Tenant string `mapstructure:"tenant"`
	// ExcludeAttributes holds globs on the keys of attributes that are to make no label.
	ExcludeAttributes []string                                                 `mapstructure:"exclude_attributes"`
	Limits            Limits                                                   `mapstructure:"limits"`
	Queue             configoptional.Optional[exporterhelper.QueueBatchConfig] `mapstructure:"sending_queue"`
	Retry             configretry.BackOffConfig                                `mapstructure:"retry_on_failure"`
}

// Limits are what the backend accepts of one profile.
type Limits struct {
	// Labels is for those of a series and of a sample together.
	Labels int `mapstructure:"labels"`
	// Samples is where a profile is split.
	Samples int `mapstructure:"samples"`
	// SizeKiB is the uncompressed size at which a profile is split.
	SizeKiB int `mapstructure:"size_kib"`
}

// NewConfig returns the defaults.
func NewConfig(limits Limits, consumers int) Config {
	queue := exporterhelper.NewDefaultQueueConfig()
	queue.Sizer, queue.QueueSize, queue.NumConsumers = exporterhelper.RequestSizerTypeBytes, 32<<20, consumers
	queue.Batch = configoptional.Default(*queue.Batch.GetOrInsertDefault())
	retry := configretry.NewDefaultBackOffConfig()
	// The queue's size bounds what an outage costs. A time limit would only empty a persistent queue.
	retry.InitialInterval, retry.MaxElapsedTime = time.Second, 0
	return Config{Limits: limits, Queue: configoptional.Some(queue), Retry: retry}
}

// Unmarshal implements confmap.Unmarshaler.
func (l *Limits) Unmarshal(conf *confmap.Conf) error { return configkeys.Unmarshal(conf, l) }

// Check names every key whose value is wrong. It is not Validate, which the Collector would call a second time.
func (c *Config) Check() error {
	var errs []error
	within := func(key string, value, least, most int) {
		if value < least || value > most {
			errs = append(errs, fmt.Errorf("limits::%s: must be from %d to %d; got %d", key, least, most, value))
		}
	}
	within("labels", c.Limits.Labels, 10, 256)
	within("samples", c.Limits.Samples, 1, 1_000_000)
	within("size_kib", c.Limits.SizeKiB, 16, pprofseries.MaxPartBytes>>10)
	if strings.ContainsFunc(c.Tenant, func(r rune) bool { return r <= ' ' || r > '~' }) {
		errs = append(errs, fmt.Errorf("tenant: must be printable ASCII without spaces; got %q", c.Tenant))
	}
	if _, err := c.excluded(); err != nil {
		errs = append(errs, err)
	}
	if queue := c.Queue.Get(); queue != nil {
		if queue.Batch.HasValue() {
			errs = append(errs, errors.New("sending_queue::batch: must be left out, since the exporter sizes its own requests"))
		}
		if least := int64(c.Limits.SizeKiB) << 10; queue.Sizer == exporterhelper.RequestSizerTypeBytes && queue.QueueSize < least {
			errs = append(errs, fmt.Errorf("sending_queue::queue_size: counts bytes, and must be at least limits::size_kib, which is %d bytes; got %d", least, queue.QueueSize))
		}
		if queue.StorageID != nil && !c.Retry.Enabled {
			errs = append(errs, errors.New("retry_on_failure: must be enabled with sending_queue::storage, or an outage would empty the queue"))
		}
	}
	return errors.Join(errs...)
}

func (c *Config) excluded() (func(key string) bool, error) {
	globs := make([]string, len(c.ExcludeAttributes))
	for i, pattern := range c.ExcludeAttributes {
		globs[i] = strings.ToLower(pattern)
	}
	match, err := glob.Compile(globs)
	if err != nil {
		return nil, fmt.Errorf("exclude_attributes: %w", err)
	}
	return func(key string) bool { return match(strings.ToLower(key)) }, nil
}
