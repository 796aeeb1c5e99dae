package otlpprofile

// Attribute keys of the semantic conventions that stand for fields of pprof.
const (
	keyBuildIDGNU        = "process.executable.build_id.gnu"
	keyBuildIDGo         = "process.executable.build_id.go"
	keyBuildIDHash       = "process.executable.build_id.htlhash"
	keyHasFunctions      = "pprof.mapping.has_functions"
	keyHasFilenames      = "pprof.mapping.has_filenames"
	keyHasLineNumbers    = "pprof.mapping.has_line_numbers"
	keyHasInlineFrames   = "pprof.mapping.has_inline_frames"
	keyIsFolded          = "pprof.location.is_folded"
	keyComment           = "pprof.profile.comment"
	keyDocURL            = "pprof.profile.doc_url"
	keyDropFrames        = "pprof.profile.drop_frames"
	keyKeepFrames        = "pprof.profile.keep_frames"
	keyDefaultSampleType = "pprof.scope.default_sample_type"
	keySampleTypeOrder   = "pprof.scope.sample_type_order"
)
