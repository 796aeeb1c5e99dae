package mesos

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/mesos/mesostest"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming/apiclient"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func connect(u *url.URL) *apiclient.Client {
	return &apiclient.Client{HTTP: &http.Client{CheckRedirect: apiclient.NoRedirects}, Endpoint: u.String()}
}

func urlOfServer(s *mesostest.Server) *url.URL { return &url.URL{Scheme: "http", Host: s.Address} }

// canned answers every request with itself, and uses no network.
type canned string

func (c canned) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(string(c)))}, nil
}

func answering(reply string) *Client {
	return &Client{API: &apiclient.Client{HTTP: &http.Client{Transport: canned(reply)}, Endpoint: "http://mesos.invalid"}}
}

func statisticsOf(t *testing.T, members string) (*Statistics, Faults) {
	usage, err := answering(mesostest.Statistics(mesostest.Task{Framework: "f", ID: "e", Statistics: members})).Usage(t.Context())
	require.NoError(t, err)
	return usage.Executors[Key{"f-id", "e"}], usage.Faults
}

func TestTheRouteIsRememberedAndFollowsAnUpgrade(t *testing.T) {
	agent := mesostest.NewServer(t)
	agent.Run(mesostest.Task{Framework: "f", ID: "e"})
	client := &Client{API: connect(urlOfServer(agent))}
	for _, old := range []bool{true, true, false, false} {
		agent.SetOld(old)
		usage, err := client.Usage(t.Context())
		require.NoError(t, err)
		assert.Len(t, usage.Executors, 1)
		state, err := client.State(t.Context())
		require.NoError(t, err)
		assert.Len(t, state.Executors, 1)
	}
	assert.Equal(t, []int{3, 3, 2, 2}, []int{
		agent.Asked("/monitor/statistics"), agent.Asked("/monitor/statistics.json"), agent.Asked("/state"), agent.Asked("/state.json"),
	})
}

func TestAFigureThatIsMissingUnlimitedOrMalformedIsNotZero(t *testing.T) {
	for text, malformed := range map[string]int{"null": 0, `"Infinity"`: 0, "9223372036854771712": 0, "1e999": 0, "-1": 1, `"12"`: 1, "{}": 1, "true": 1} {
		s, faults := statisticsOf(t, `"mem_rss_bytes":0,"mem_limit_bytes":`+text)
		assert.Equal(t, []bool{true, false, false}, []bool{s.MemoryRSS.Known, s.MemoryLimit.Known, s.CPULimit.Known}, text)
		assert.Equal(t, malformed, faults.Malformed, text)
	}
}

func TestPerfFieldsGetPerfsSpelling(t *testing.T) {
	s, faults := statisticsOf(t, `"perf":{"timestamp":5.5,"duration":10,"cpu_cycles":7,"cycles":7,"l1_dcache_load_misses":2,"task_clock":1.5,"novel":"x"}`)
	assert.Equal(t, Window{Timestamp: 5.5, Duration: 10, Counts: []Count{{"cycles", 7}, {"task-clock", 1.5e6}, {"L1-dcache-load-misses", 2}}}, s.Perf)
	assert.Zero(t, faults)
	assert.Len(t, perfFields(), 10+1+9+4*6+4+2*2, "an event of Mesos's is unknown")

	for text, malformed := range map[string]int{`{"timestamp":1,"duration":0,"cycles":0}`: 0, `{"duration":1,"cycles":1}`: 1, `[1]`: 1, `null`: 0} {
		s, faults = statisticsOf(t, `"threads":1,"perf":`+text)
		assert.Empty(t, s.Perf.Counts, text)
		assert.True(t, s.Threads.Known, text)
		assert.Equal(t, malformed, faults.Malformed, text)
	}
}

func TestAReplyThatIsNotMesossIsAnErrorWithoutItsText(t *testing.T) {
	for _, reply := range []string{"", "null", `"sesame"`, `{"sesame":1}`, "<p>sesame", `[{"executor_id":"sesame"`, `{"frameworks":"sesame"}`} {
		_, usageErr := answering(reply).Usage(t.Context())
		_, stateErr := answering(reply).State(t.Context())
		_, _, masterErr := answering(reply).agents(t.Context())
		for _, err := range []error{usageErr, stateErr, masterErr} {
			require.Error(t, err, reply)
			assert.NotContains(t, err.Error(), "sesame")
		}
	}
	_, err := answering("[" + strings.Repeat(" ", maxStatisticsBytes) + "]").Usage(t.Context())
	assert.ErrorIs(t, err, apiclient.ErrTooLarge)
}

func TestWhatIsPastALimitIsCounted(t *testing.T) {
	reply := "[" + strings.Repeat("{},", 100) + `{"executor_id":"` + strings.Repeat("x", maxText+1) + `"}`
	entries := make([]string, MaxItems+3)
	for i := range entries {
		entries[i] = fmt.Sprintf(`,{"framework_id":"f","executor_id":"%d"}`, i)
	}
	usage, err := answering(reply + strings.Join(entries, "") + "]").Usage(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []int{MaxItems, 3, 101, maxNamed}, []int{len(usage.Executors), usage.Faults.Excess, usage.Faults.Malformed, len(usage.Faults.Named)})

	state, err := answering(new(mesostest.Server).State(mesostest.Task{Framework: "f", ID: "e", Name: "x" + strings.Repeat("é", maxText)})).State(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "x"+strings.Repeat("é", maxText/2-1), state.Executors[0].Task)
}

func TestAMalformedExecutorCostsNoOther(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		type object = map[string]any
		junk := rapid.SampledFrom([]any{-1, true, []any{mesostest.Secret}})
		var usage, executors []any
		want, spoiled := map[string]string{}, 0
		for i := range rapid.IntRange(0, 8).Draw(rt, "executors") {
			id, name := fmt.Sprint("e", i), rapid.StringN(1, 20, -1).Draw(rt, "name")
			statistics, task := object{"threads": i}, object{"id": id, "name": name}
			entry := object{"framework_id": "f", "executor_id": id, "executor_name": mesostest.Secret, "statistics": statistics}
			executor := object{"id": id, "name": mesostest.Secret, "container": id, "tasks": []any{task}}
			if rapid.Bool().Draw(rt, "spoil") {
				spoiled++
				where := rapid.IntRange(0, 3).Draw(rt, "where")
				[]object{entry, entry, entry, statistics}[where][[]string{"framework_id", "executor_id", "statistics", "threads"}[where]] = junk.Draw(rt, "junk")
				[]object{executor, executor, task, task}[where][[]string{"id", "tasks", "id", "name"}[where]] = junk.Draw(rt, "junk")
			} else {
				want[id] = fmt.Sprint(name, " ", i)
			}
			usage, executors = append(usage, entry), append(executors, executor)
		}
		encode := func(value any) *Client {
			text, err := json.Marshal(value)
			require.NoError(rt, err)
			return answering(string(text))
		}
		u, err := encode(append([]any{}, usage...)).Usage(t.Context())
		require.NoError(rt, err)
		s, err := encode(object{"frameworks": []any{object{"id": "f", "executors": executors}}}).State(t.Context())
		require.NoError(rt, err)

		got := map[string]string{}
		for _, e := range s.Executors {
			if statistics := u.Executors[e.Key]; statistics != nil && statistics.Threads.Known {
				got[e.Executor] = fmt.Sprint(e.Task, " ", statistics.Threads.Value)
			}
		}
		assert.Equal(rt, want, got)
		assert.GreaterOrEqual(rt, u.Faults.Malformed, spoiled)
		assert.Equal(rt, spoiled, s.Faults.Malformed)
		assert.NotContains(rt, fmt.Sprint(s, u.Faults), mesostest.Secret)
	})
}

func FuzzReplies(f *testing.F) {
	task := mesostest.Task{Framework: "f", ID: "e", Name: "n", Statistics: `"cpus_limit":1.5,"perf":{"timestamp":1,"duration":2,"cycles":3}`}
	f.Add(mesostest.Statistics(task))
	f.Add(new(mesostest.Server).State(task))
	f.Add(`{"slaves":[{"id":"a","pid":"slave(1)@[::1]:5051","hostname":"h"}],"recovered_slaves":[{"id":"b"}]}`)
	f.Fuzz(func(t *testing.T, reply string) {
		usage, _ := answering(reply).Usage(t.Context())
		for key, s := range usage.Executors {
			assert.True(t, validID(key.Framework) && validID(key.Executor))
			assert.True(t, s.CPULimit.Value >= 0 && s.CPULimit.Value <= MaxFigure)
			assert.LessOrEqual(t, len(s.Perf.Counts), len(perfFields()))
		}
		state, _ := answering(reply).State(t.Context())
		for _, e := range state.Executors {
			for key, value := range e.Attributes(state.ID, e.Task) {
				assert.True(t, validID(value) && value == strings.ToValidUTF8(value, ""), key)
			}
		}
		master, _, _ := answering(reply).agents(t.Context())
		for _, a := range master.roster("https").Agents {
			if u, err := url.Parse(a.URL.String()); err == nil {
				assert.Equal(t, url.URL{Scheme: "https", Host: a.URL.Host}, *u)
			}
		}
		assert.LessOrEqual(t, max(len(usage.Faults.Named), len(state.Faults.Named)), maxNamed)
	})
}
