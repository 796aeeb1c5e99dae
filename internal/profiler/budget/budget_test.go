package budget

import (
	"fmt"
	"math/bits"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestThePartsFitTheBudgetOrTheErrorNamesOneThatFits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		total, cpus := rapid.IntRange(MinMiB, 4096).Draw(t, "MiB"), rapid.IntRange(1, 2048).Draw(t, "cpus")
		all := rapid.Bool().Draw(t, "all")
		needs := Needs{cpus, rapid.IntRange(0, 16000).Draw(t, "frequency"), all, all, all, all}
		p, err := Divide(total, needs)
		if err != nil {
			_, advice, _ := strings.Cut(err.Error(), "at least ")
			_, err = fmt.Sscan(advice, &total)
			require.NoError(t, err)
			p, err = Divide(total, needs)
			require.NoError(t, err)
		}
		require.LessOrEqual(t, p.Kernel+p.Cache+p.Backlog+2*p.Table+p.Processes+p.Cgroups+p.OpenFiles+p.Sleepers+p.Metrics+p.Counters+p.ProcessMetrics, total*mib)
		require.Greater(t, p.Kernel, p.Ring+cpus*p.SideBand)
		require.GreaterOrEqual(t, p.Ring, minRing)
		require.Equal(t, 2, bits.OnesCount(uint(p.Ring))+bits.OnesCount(uint(p.SideBand)))
	})
}
