package scrape

import (
	"bytes"
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func claimOf(of *tenant) *claim { return &claim{tenant: of, abandon: func(error) {}} }

func TestAServiceThatFillsTheRoomForAnswersLosesItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, greedy := newMemory(1<<20).bodies, newTenant()
		modest := claimOf(newTenant())
		require.True(t, b.grow(modest, make([]byte, 200<<10)))
		for range 20 { // These have arrived, and wait for a decoder.
			time.Sleep(time.Millisecond)
			b.grow(claimOf(greedy), make([]byte, 1<<20))
			require.GreaterOrEqual(t, b.room, 0)
		}
		require.True(t, b.grow(modest, make([]byte, 300<<10)))
		body, err := b.take(modest)
		require.NoError(t, err)
		assert.Len(t, body, 300<<10)
	})
}

func TestLargeProfilesThatWaitDelayNoSmallOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory(1 << 20)
		decode := func(ctx context.Context, of *tenant, size int) error {
			p, c := withTypes("goroutine/count"), claimOf(of)
			p.DocURL = strings.Repeat("x", size)
			var body bytes.Buffer
			assert.NoError(t, p.Write(&body))
			m.bodies.grow(c, body.Bytes())
			_, _, err := m.decode(ctx, c) // Its consumer never returns.
			return err
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		greedy, results := newTenant(), make(chan error, 10)
		for range cap(results) {
			go func() { results <- decode(ctx, greedy, 1000<<10) }()
		}
		synctest.Wait()
		require.Less(t, len(results), cap(results))
		began := time.Now()
		require.NoError(t, decode(ctx, newTenant(), 1000))
		assert.Zero(t, time.Since(began))
		cancel()
	})
}
