package testbed

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// stolen is the time that the hypervisor and interrupts have taken from all CPUs since boot.
func stolen(t testing.TB) (total time.Duration) {
	const interrupts, steal, tick = 6, 8, 10 * time.Millisecond
	text, err := os.ReadFile("/proc/stat")
	require.NoError(t, err)
	fields := strings.Fields(string(text))
	for _, column := range []int{interrupts, steal} {
		ticks, err := strconv.ParseInt(fields[column], 10, 64)
		require.NoError(t, err)
		total += time.Duration(ticks) * tick
	}
	return total
}

// Stolen is the most time that can have been taken from the cgroup's tasks while they were on a CPU.
// A sampler's clock runs on through it, and the kernel leaves it out of CPUTime.
func (c *Cgroup) Stolen() time.Duration { return stolen(c.t) - c.stolenBefore }

// AssertSampled checks that sampled time is within a share of used time, apart from what was Stolen.
// That is the whole machine's, so it excuses only so much.
func (c *Cgroup) AssertSampled(used, sampled time.Duration, epsilon float64) {
	c.t.Helper()
	taken := min(c.Stolen(), used/4)
	assert.InEpsilon(c.t, used, sampled-min(max(sampled-used, 0), taken), epsilon, "%s: %v sampled of %v, with %v allowed as stolen", c.Path, sampled, used, taken)
}
