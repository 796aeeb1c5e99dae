package guard

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func call(g *Guard, group, item uint64, fn func() (int, error)) error {
	_, err := Call(g, Resource{Group: group, Item: item}, time.Second, fn, nil)
	return err
}

func quick() (int, error) { return 1, nil }

func TestStuckCallsAreLimitedAndLeaveOthersAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Guard
		release, started := make(chan struct{}), make(chan struct{}, 10*maxStuck)
		hang := func() (int, error) {
			started <- struct{}{}
			<-release
			return 0, nil
		}
		for range 3 {
			assert.ErrorIs(t, call(&g, 0, 0, hang), ErrStuck)
		}
		assert.Len(t, started, 1, "a stuck resource is not tried again")
		assert.NoError(t, call(&g, 0, 1, quick))

		for item := range uint64(10) {
			assert.ErrorIs(t, call(&g, 0, item, hang), ErrStuck)
		}
		assert.Len(t, started, maxStuckPerGroup)
		assert.NoError(t, call(&g, 1, 0, quick))

		for group := range uint64(2 * maxStuckPerTenant) {
			assert.ErrorIs(t, call(&g, group, 0, hang), ErrStuck)
		}
		assert.Len(t, started, maxStuckPerTenant)

		close(release)
		synctest.Wait()
		assert.NoError(t, call(&g, 0, 0, quick))
	})
}

func TestALateValueIsDiscarded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release, discarded := make(chan int), make(chan int)
		_, err := Call(&Guard{}, Resource{}, time.Second, func() (int, error) { return <-release, nil }, func(v int) { discarded <- v })
		assert.ErrorIs(t, err, ErrStuck)
		release <- 7
		assert.Equal(t, 7, <-discarded)
	})
}

func TestAPanicIsAnError(t *testing.T) {
	assert.ErrorContains(t, call(&Guard{}, 0, 0, func() (int, error) { panic("bad table") }), "bad table")
}

func TestHungTenantsLeaveTheOthersTheirAllowance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Guard
		release := make(chan struct{})
		defer close(release)
		// hang returns how many of a tenant's calls were made.
		hang := func(tenant uint64) int {
			before := g.allStuck
			for group := range uint64(100) {
				_, _ = Call(&g, Resource{Tenant: tenant, Group: group}, time.Millisecond, func() (any, error) { return <-release, nil }, nil)
			}
			return g.allStuck - before
		}
		for tenant := range uint64(65) {
			assert.GreaterOrEqual(t, hang(tenant), 8)
		}
		tenant := uint64(65)
		for hang(tenant) > 0 {
			tenant++
		}
		assert.Equal(t, 1024, g.allStuck)
		assert.Greater(t, tenant, uint64(200))
	})
}
