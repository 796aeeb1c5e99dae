package otlpprofile

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"pgregory.net/rapid"
)

func tableSizes(pd pprofile.Profiles) []int {
	d := pd.Dictionary()
	return []int{
		d.StringTable().Len(), d.AttributeTable().Len(), d.MappingTable().Len(), d.FunctionTable().Len(),
		d.LocationTable().Len(), d.StackTable().Len(), d.LinkTable().Len(),
	}
}

func TestCompactKeepsTheMeaningAndNothingElse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pd, d, gone := newMessage()
		scopes := pd.ResourceProfiles().At(0).ScopeProfiles()
		kept := scopes.AppendEmpty()
		decode(t, encode(t, anyPprof.Draw(t, "gone")), d, gone)
		decode(t, encode(t, anyPprof.Draw(t, "kept")), d, kept)
		d.Link(pcommon.TraceID{1}, pcommon.SpanID{1})
		scopes.RemoveIf(func(s pprofile.ScopeProfiles) bool { return s == gone })
		want := ToPprof(pd.Dictionary(), kept)

		Compact(pd)
		require.NoError(t, Validate(pd))
		require.Equal(t, meaning(want), meaning(ToPprof(pd.Dictionary(), kept)))
		// ToPprof writes only what is used, so a message made from it is the least possible.
		least, d, scope := newMessage()
		decode(t, encode(t, want), d, scope)
		require.Equal(t, tableSizes(least), tableSizes(pd))
	})
}

func TestCompactRenumbersLinksAndAcceptsEmptyTables(t *testing.T) {
	pd, d, scope := newMessage()
	d.Link(pcommon.TraceID{1}, pcommon.SpanID{1})
	sample := scope.Profiles().AppendEmpty().Samples().AppendEmpty()
	sample.SetLinkIndex(d.Link(pcommon.TraceID{2}, pcommon.SpanID{2}))
	pd.Dictionary().StackTable().RemoveIf(func(pprofile.Stack) bool { return true })
	Compact(pd)
	require.Equal(t, []int{1, 1, 1, 1, 1, 0, 2}, tableSizes(pd))
	require.Equal(t, pcommon.SpanID{2}, pd.Dictionary().LinkTable().At(int(sample.LinkIndex())).SpanID())
}
