package budget

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAnAllowanceKeepsToItsRateAndIsFair(t *testing.T) {
	const intervals, span, cores = 1000, 10 * time.Second, 0.01
	for name, greedy := range map[string]func(interval uint64) uint64{
		"one tenant":    func(uint64) uint64 { return 2 },
		"brief tenants": func(interval uint64) uint64 { return 2 + interval },
	} {
		synctest.Test(t, func(t *testing.T) {
			a := Allowance{Cores: cores, MinCredit: 2 * time.Second}
			var spent, paid time.Duration
			refused := 0
			try := func(tenant uint64, cost time.Duration) bool {
				if a.Exhausted(tenant) {
					return false
				}
				a.Spend(tenant, cost)
				spent += cost
				return true
			}
			for i := range uint64(intervals) {
				if !try(1, time.Millisecond) {
					refused++
				}
				for try(greedy(i), 300*time.Millisecond) {
					continue
				}
				time.Sleep(span)
				payment := a.Repay()
				assert.LessOrEqual(t, payment.Seconds(), cores*span.Seconds(), name)
				paid += payment
			}
			assert.InEpsilon(t, cores*intervals*span.Seconds(), paid.Seconds(), 0.001, name)
			assert.Less(t, spent-paid, 2*a.MinCredit, name)
			assert.Zero(t, refused, name)
		})
	}
}

func TestWithNoLimitADebtIsRepaidAtOnce(t *testing.T) {
	var a Allowance
	a.Spend(1, time.Hour)
	assert.False(t, a.Exhausted(1))
	assert.Equal(t, time.Hour, a.Repay())
}
