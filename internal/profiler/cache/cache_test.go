package cache

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

type size int

func (s size) Bytes() int { return int(s) }

func key(n uint64) Key { return Key{Part: Symbols, Kind: "test", Owner: n} }

// flood puts far more than the cache holds.
func flood(c *Cache, tenant uint64, put func(uint64, Key, Sized)) {
	for n := range uint64(100) {
		put(tenant, key(1000*tenant+n), size(c.Limit()/10))
	}
}

func TestAQuietTenantKeepsItsEntriesThroughFloods(t *testing.T) {
	c := New(Within(1000))
	c.Put(1, key(1), size(150))
	flood(c, 2, c.Put)
	assert.Equal(t, 150+700, c.Trim(time.Now())[Symbols], "one tenant stops at its cap")
	assert.EqualValues(t, 93, c.Evictions()[Symbols])
	flood(c, 3, c.Put)
	assert.Equal(t, size(150), c.Get(1, key(1)))
	assert.Equal(t, 400, c.accounts[2].bytes)
	assert.Equal(t, 400, c.accounts[3].bytes)
}

func TestASharedEntryIsSplitAndOutlivesItsFirstHolder(t *testing.T) {
	c := New(Within(1000))
	c.Put(1, key(1), size(300))
	c.Get(2, key(1))
	c.Get(3, key(1))
	assert.Equal(t, 100, c.accounts[1].bytes)
	flood(c, 1, c.Put)
	assert.Equal(t, size(300), c.Get(2, key(1)))
	c.Delete(key(1))
	assert.Nil(t, c.Get(3, key(1)))
}

func TestIndexesDoNotDisplaceOtherEntries(t *testing.T) {
	c := New(Within(1000))
	c.Put(1, key(1), size(100))
	flood(c, 1, c.PutIndex)
	c.PutIndex(1, key(2), size(700))
	assert.Nil(t, c.Get(1, key(2)))
	assert.NotNil(t, c.Get(1, key(1)))
}

func TestAValueThatOutgrowsTheCapGoesAlone(t *testing.T) {
	c := New(Within(1000))
	c.Put(1, key(1), size(100))
	c.Put(1, key(2), size(100))
	c.Put(1, key(2), size(751))
	assert.Equal(t, map[Part]int{Symbols: 100, UnwindRules: 0, Languages: 0}, c.Trim(time.Now()))
	assert.EqualValues(t, 1, c.Evictions()[Symbols])
}

func TestIdleEntriesGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New(Within(1000))
		c.Put(1, key(1), size(1))
		c.Put(1, key(2), size(2))
		time.Sleep(4 * time.Minute)
		c.Get(2, key(2))
		time.Sleep(4 * time.Minute)
		assert.Equal(t, 2, c.Trim(time.Now())[Symbols])
		assert.Zero(t, c.Evictions()[Symbols])
	})
}

func TestTheLimitsHoldAndTheAccountsAddUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := New(Limits{Entries: 12, Bytes: 1000, Idle: time.Hour})
		for range 200 {
			tenant := rapid.Uint64Range(0, 4).Draw(t, "tenant")
			k := key(rapid.Uint64Range(0, 15).Draw(t, "key"))
			switch rapid.IntRange(0, 4).Draw(t, "operation") {
			case 0:
				c.Delete(k)
			case 1, 2:
				c.Get(tenant, k)
			default:
				c.put(tenant, k, size(rapid.IntRange(0, 800).Draw(t, "bytes")), k.Owner%2 == 0)
			}
			charged := 0
			for _, a := range c.accounts {
				charged += a.bytes
			}
			used := c.Trim(time.Now())[Symbols]
			require.LessOrEqual(t, used, 1000)
			require.LessOrEqual(t, len(c.holds), 12)
			require.InDelta(t, used, charged, float64(len(c.holds)), "shares are rounded down")
		}
	})
}

func BenchmarkGet(b *testing.B) {
	c := New(Within(1000))
	c.Put(1, key(1), size(1))
	for b.Loop() {
		c.Get(1, key(1))
	}
}

func TestRoomIsWhatIsFreeOrTheRestOfAShare(t *testing.T) {
	c := New(Within(1000))
	assert.Equal(t, 750, c.Room(1))
	c.Put(1, key(1), size(700))
	assert.Equal(t, 50, c.Room(1))
	assert.Equal(t, 500, c.Room(2))
	c.Put(2, key(2), size(300))
	assert.Zero(t, c.Room(1))
	assert.Equal(t, 200, c.Room(2))
}
