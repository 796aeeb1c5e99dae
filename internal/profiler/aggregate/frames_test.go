package aggregate

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestAFrameSetNumbersAsAMapDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var frames FrameSet
		var want Set[Frame]
		for range 3 {
			stride, distinct := rapid.Uint64().Draw(t, "stride"), rapid.Uint64Range(1, 700).Draw(t, "distinct")
			for i := range uint64(2000) {
				frame := Frame{Module: i % 3, Address: i % distinct * stride}
				if frames.Index(frame) != want.Index(frame) {
					t.Fatalf("%+v has another number", frame)
				}
			}
			require.Equal(t, want.Items, frames.Items)
			frames.reset()
			want.reset()
		}
	})
}
