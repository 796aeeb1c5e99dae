package pprofexporter

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"go.opentelemetry.io/collector/confmap"
)

// Five digits of days stay within a time.Duration.
var leadingDays = regexp.MustCompile(`^(\d{1,5})d(\d.*)?$`)

// parseDuration is time.ParseDuration with whole days, as in 7d or 1d12h.
func parseDuration(text string) (time.Duration, error) {
	if m := leadingDays.FindStringSubmatch(text); m != nil {
		days, _ := strconv.Atoi(m[1])
		text = fmt.Sprintf("%dh%s", 24*days, cmp.Or(m[2], "0s"))
	}
	return time.ParseDuration(text)
}

// expandDays rewrites the duration under key in a form that confmap can read.
func expandDays(conf *confmap.Conf, key, examples string) error {
	text, ok := conf.Get(key).(string)
	if !ok {
		return nil
	}
	d, err := parseDuration(text)
	if err != nil {
		return fmt.Errorf("%s: must be a duration in d, h, m or s, such as %s; got %q", key, examples, text)
	}
	return conf.Merge(confmap.NewFromStringMap(map[string]any{key: d.String()}))
}
