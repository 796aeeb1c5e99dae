package budget

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// An allowance lends what it earns in creditSpan.
	creditSpan = time.Minute
	// Once that is owed, tenants that owe little can go on until these many times as much is. A known
	// tenant has spent within rememberFor, and its higher limit keeps a stream of brief ones from starving it.
	newOverdraft, knownOverdraft = 1.5, 3
	rememberFor                  = 10 * time.Minute
)

// Allowance is a share of the CPU budget for work that comes in bursts, and
// that no lower rate of sampling would save, such as indexing a new file.
// Tenants do the work on credit, and the debt is repaid at a steady rate. The
// governor is given those payments in place of the bursts, so all the work is
// counted and none of it slows sampling by much. It is safe for concurrent use.
type Allowance struct {
	// Cores is the rate of repayment. With zero there is no limit, and debts are repaid at once.
	Cores float64
	// MinCredit is what it lends however low the rate is.
	MinCredit time.Duration

	mu    sync.Mutex
	debts map[uint64]time.Duration
	// owed is the sum of the debts, each counted up to the credit, so that no tenant alone makes an overdraft.
	owed      time.Duration
	repaid    time.Time
	lastSpent map[uint64]time.Time
}

func (a *Allowance) credit() time.Duration {
	return max(time.Duration(a.Cores*float64(creditSpan)), a.MinCredit)
}

// Exhausted reports whether a tenant's work should be put off. Once the credit
// is used up, that is so for those that owe an equal part of it or more.
func (a *Allowance) Exhausted(tenant uint64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.Cores == 0 || a.owed < a.credit() {
		return false
	}
	overdraft := newOverdraft
	if _, known := a.lastSpent[tenant]; known {
		overdraft = knownOverdraft
	}
	return float64(a.owed) >= overdraft*float64(a.credit()) || a.debts[tenant] >= a.credit()/time.Duration(len(a.debts))
}

// Spend adds the CPU time of a tenant's work to its debt.
func (a *Allowance) Spend(tenant uint64, cost time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.debts == nil {
		a.debts = map[uint64]time.Duration{}
		a.lastSpent = map[uint64]time.Time{}
		a.repaid = time.Now()
	}
	a.lastSpent[tenant] = time.Now()
	a.setDebt(tenant, a.debts[tenant]+cost)
}

func (a *Allowance) setDebt(tenant uint64, debt time.Duration) {
	a.owed += min(debt, a.credit()) - min(a.debts[tenant], a.credit())
	a.debts[tenant] = debt
	if debt == 0 {
		delete(a.debts, tenant)
	}
}

// Repay shares what has been earned since the last call evenly among the
// debtors, and returns what they have paid. What is not needed is not saved up.
func (a *Allowance) Repay() (paid time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	earned := time.Duration(a.Cores * float64(now.Sub(a.repaid)))
	a.repaid = now
	maps.DeleteFunc(a.lastSpent, func(_ uint64, last time.Time) bool { return now.Sub(last) > rememberFor })
	// The smallest debts come first, so that what they leave goes to the rest.
	debtors := slices.SortedFunc(maps.Keys(a.debts), func(x, y uint64) int { return cmp.Compare(a.debts[x], a.debts[y]) })
	for i, tenant := range debtors {
		payment := a.debts[tenant]
		if a.Cores > 0 {
			payment = min(payment, (earned-paid)/time.Duration(len(debtors)-i))
		}
		a.setDebt(tenant, a.debts[tenant]-payment)
		paid += payment
	}
	return paid
}
