package scrape

import (
	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

// maxCommentBytes is for an answer's comments together, and for its link to documentation.
const maxCommentBytes = 4096

// boundHeader limits the free text that describes an answer as a whole. It also removes
// the patterns by which pprof hides frames, which in a merged profile would hide other services' too.
func (m *message) boundHeader() {
	var kept []int32
	for _, i := range m.scope.Profiles().At(0).AttributeIndices().All() { // All its profiles have the same.
		switch key := m.tables.AttributeKey(i); {
		case otlpprofile.IsFrameFilterKey(key):
			m.hasUnused = true
		case spelledOut(m.tables.AppendAttribute(nil, i)) > maxCommentBytes:
			m.correct(CommentDropped, 1, "%s takes over %d bytes, and was dropped", key, maxCommentBytes)
		default:
			kept = append(kept, i)
		}
	}
	for _, p := range m.scope.Profiles().All() {
		p.AttributeIndices().FromRaw(kept)
	}
	otlpprofile.ForgetLongDefault(m.scope, maxTypeBytes)
}
