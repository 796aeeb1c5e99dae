package budget

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestRecordsAreIgnoredOnlyAsMuchAsTheBudgetNeeds(t *testing.T) {
	const span, spans = 250 * time.Millisecond, 4000
	shareRead := func(s SideBand, cost time.Duration, records uint64) float64 {
		read, ignoring := 0.0, false
		for range spans {
			if ignoring {
				ignoring = s.Exhausted(0, 0, span)
			} else {
				read, ignoring = read+1, s.Exhausted(cost, records, span)
			}
		}
		return read / spans
	}
	assert.InDelta(t, 1, shareRead(SideBand{Cores: 0.1}, span/20, 1e6), 0, "within the share")
	assert.InDelta(t, 0.12, shareRead(SideBand{Cores: 0.1}, span/2, 1e6), 0.005, "a storm")
	assert.InDelta(t, 1, shareRead(SideBand{Cores: 0.1}, span/2, 100), 0, "dear samples")
	assert.InDelta(t, 1, shareRead(SideBand{}, span, 1e6), 0, "no budget")
}
