package query

import (
	"errors"
	"flag"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line is parsed later, and can choose another.
	goleak.VerifyTestMain(m)
}

var now = time.Date(2026, 1, 10, 12, 0, 0, 0, time.UTC)

func TestRanges(t *testing.T) {
	const day = 24 * time.Hour
	for query, ago := range map[string][2]time.Duration{
		"":                                 {15 * time.Minute, 0},
		"from=-5m&to=now":                  {5 * time.Minute, 0},
		"from=now-1h30m&to=-1.5s":          {90 * time.Minute, 1500 * time.Millisecond},
		"from=-2d&to=-1d12h":               {2 * day, 36 * time.Hour},
		"from=2026-01-10T11:00:00Z":        {time.Hour, 0},
		"from=2026-01-10T12:00:00+02:00":   {2 * time.Hour, 0},
		"from=2026-01-10T12:00:00%2B02:00": {2 * time.Hour, 0},
		"from=1768046340&to=1768046399.75": {time.Minute, 250 * time.Millisecond},
		"to=-1h":                           {75 * time.Minute, time.Hour},
		"seconds=30":                       {30 * time.Second, 0},
		"seconds=30&to=-1m":                {90 * time.Second, time.Minute},
	} {
		q, err := Parse(query, now)
		require.NoError(t, err, query)
		assert.Equal(t, ago, [2]time.Duration{now.Sub(q.Main.From), now.Sub(q.Main.To)}, query)
		assert.Equal(t, "cpu", q.Main.Type)
		assert.Nil(t, q.Base)
	}
}

func TestBaseParametersOverrideTheOthers(t *testing.T) {
	q, err := Parse("type=off_cpu/nanoseconds&seconds=60&a=1&a=2&b=3&base.a=4&base.from=-1h&token=secret", now, "token")
	require.NoError(t, err)
	assert.Equal(t, map[string][]string{"a": {"1", "2"}, "b": {"3"}}, q.Main.Globs)
	assert.Equal(t, map[string][]string{"a": {"4"}, "b": {"3"}}, q.Base.Globs)
	assert.Equal(t, "off_cpu/nanoseconds", q.Base.Type)
	assert.Equal(t, []time.Time{now.Add(-time.Minute), now.Add(-time.Hour)}, []time.Time{q.Main.From, q.Base.From})

	q, err = Parse("base.to=-1h", now)
	require.NoError(t, err)
	assert.Equal(t, []time.Time{now.Add(-15 * time.Minute), now.Add(-75 * time.Minute)}, []time.Time{q.Main.From, q.Base.From})
}

func TestAWrongParameterIsNamed(t *testing.T) {
	for query, name := range map[string]string{
		"from=yesterday":       "from",
		"from=5m":              "from",
		"from=-5":              "from",
		"from=-":               "from",
		"from=":                "from",
		"from=-1m&from=-2m":    "from",
		"from=-1m&to=-2m":      "from",
		"to=1768046340000":     "to",
		"to=-9999999999h":      "to",
		"type=":                "type",
		"type=a&type=b":        "type",
		"seconds=0":            "seconds",
		"seconds=ten":          "seconds",
		"seconds=5&from=-1m":   "seconds",
		"service.name=[a":      "service.name",
		"service.name=a*b[":    "service.name",
		"service.name=100%":    "service.name",
		"base.service.name=[a": "base.service.name",
		"from=-5m&base.to=-1h": "base.from",
		"base.=x":              "base.",
		"=x":                   "",
		"long=" + strings.Repeat("*", maxQueryLength): "long",
	} {
		_, err := Parse(query, now)
		assert.ErrorContains(t, err, fmt.Sprintf("parameter %q: ", name), query)
	}
}

func TestGlobsInAURLAgreeWithRegularExpressions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		glob := rapid.StringOfN(rapid.RuneFrom([]rune(`**?a/\&%;+ é`)), 0, 4, -1).Draw(t, "glob")
		q, err := Parse(url.Values{"k": {glob}}.Encode(), now)
		require.NoError(t, err)
		oracle := regexp.MustCompile("^" + strings.NewReplacer(`\*`, ".*", `\?`, ".", `\\`, `\\`).Replace(regexp.QuoteMeta(glob)) + "$")
		for _, value := range rapid.SliceOfN(rapid.StringOfN(rapid.RuneFrom([]rune(`a/\&%;+ é`)), 0, 4, -1), 20, 20).Draw(t, "values") {
			require.Equal(t, oracle.MatchString(value), q.Main.Filters[0].Match(value), value)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add("type=cpu&from=-5m&to=now&service.name=api*&base.from=1768040000.5", "api")
	f.Add("seconds=3&base.to=2026-01-10T12:00:00+02:00&a=[a-z]?", "a/")
	f.Fuzz(func(t *testing.T, query, value string) {
		q, err := Parse(query, now)
		if err != nil {
			_, named := errors.AsType[*ParameterError](err)
			require.True(t, named, err)
			return
		}
		require.True(t, q.Main.From.Before(q.Main.To))
		for _, filter := range q.Main.Filters {
			filter.Match(value)
			require.True(t, filter.Match(q.Main.Globs[filter.Key][0]), "a glob matches its own text")
		}
	})
}
