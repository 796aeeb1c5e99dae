package process

// Image tells apart the programs that one pid can stand for over time.
type Image struct {
	StartTime uint64
	ExecCount uint32
}

// Process is one program run by one process.
type Process struct {
	PID uint32
	// Executable is the program's file name, or empty if it is not known.
	Executable string
	// Ancestors are the pids of the parent and its forebears, where known.
	Ancestors [3]uint32
	// Runtimes belongs to package language. A fork starts with its parent's.
	Runtimes any
	// Surveyed is set once its files have been searched for runtimes, until it maps another.
	Surveyed bool

	space *space
	// image is set by the first sample, since side-band records do not carry it.
	image Image
	// followedSince is when records for it began to be applied.
	followedSince uint64
	// completeSince is when its mappings were last known in full, or zero for never.
	completeSince uint64
	// origin is the ancestor that it shares unknown mappings with.
	origin *Process

	// awaited is where its next read from /proc goes, if samples wait for that.
	awaited *snapshotSlot

	lastRead, lastSample uint64
	// vouched is set once its mappings are known to be none but those of image.
	vouched          bool
	awaitsExecutable bool
	threaded, gone   bool
	replaced         bool
	// tooLong is set once its mappings have been turned away for their number, which leaves it holding few.
	tooLong bool
}

// Gone reports whether the process has ended, or runs another program.
func (p *Process) Gone() bool { return p.gone }

// Replaced reports whether its pid has come to stand for another program.
func (p *Process) Replaced() bool { return p.replaced }
