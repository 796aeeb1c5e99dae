//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func frameOf(t *testing.T, samples testbed.Samples, function string) testbed.Frame {
	t.Helper()
	require.NotEmpty(t, samples.In(function), "samples in %s", function)
	s, prefix := samples.In(function)[0], strings.TrimSuffix(function, "*")
	return s.Frames[slices.IndexFunc(s.Functions, func(name string) bool { return strings.HasPrefix(name, prefix) })]
}

func TestMappingsCarryBuildIDsAndFileOffsets(t *testing.T) {
	for _, flag := range []string{"-pie", "-no-pie"} {
		t.Run(flag, func(t *testing.T) {
			top, program := testbed.NewCgroup(t), testbed.CWorkload(t, "hot_loop", flag, "-Wl,--build-id")
			a := startAgent(t, top)
			top.Run(program, "spin", "200")
			frame := frameOf(t, a.finish(), "hot_loop")

			assert.Equal(t, program, frame.File)
			assert.Equal(t, "native", frame.Attributes["profile.frame.type"])
			assert.Contains(t, testbed.Run(t, "readelf", "-n", program), "Build ID: "+frame.Attributes["process.executable.build_id.gnu"]+"\n")
			listing := testbed.Run(t, "objdump", "-F", "--disassemble=hot_loop", program)
			start, err := strconv.ParseUint(regexp.MustCompile(`<hot_loop> \(File Offset: (0x\w+)\):`).FindStringSubmatch(listing)[1], 0, 64)
			require.NoError(t, err)
			assert.Less(t, frame.FileOffset-start, uint64(128))
		})
	}
}

func TestAStrippedGoProgramHasNames(t *testing.T) {
	top, program := testbed.NewCgroup(t), testbed.GoWorkload(t, "-ldflags=-s -w")
	a := startAgent(t, top)
	top.Run(program, "alpha", "300")
	samples := a.finish()
	assertMostlyIn(t, samples, "main.alpha")
	frame := frameOf(t, samples, "main.alpha")
	assert.Equal(t, "go", frame.Attributes["profile.frame.type"])
	assert.Equal(t, testbed.Run(t, "go", "tool", "buildid", program), frame.Attributes["process.executable.build_id.go"]+"\n")
}

func TestTheKernelTheVDSOAndBPFProgramsHaveNames(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	early := top.Child("early").Start(workload, "load", "early_bird", "wait", "bpf", "400").Waiting()
	a := startAgent(t, top)
	early.Resume().Wait()
	top.Child("late").Run(workload, "load", "late_comer", "bpf", "400")
	top.Child("read").Run(workload, "read", "400", "/dev/zero")
	top.Child("clock").Run(workload, "clock", "1000")
	samples := a.finish()

	reading := samples.Of(top.Path + "/read")
	assert.Greater(t, reading.In("vfs_read").Share("main.main"), 0.9, "kernel frames lead on to user frames")
	kernel := frameOf(t, reading, "vfs_read")
	assert.Equal(t, "[kernel.kallsyms]", kernel.File)
	assert.Equal(t, "kernel", kernel.Attributes["profile.frame.type"])
	assert.Less(t, kernel.FileOffset, uint64(1<<30), "no address of the running kernel is exported")

	// Both programs are unloaded by the time that they are named.
	for name, suffix := range map[string]string{"early": "_early_bird", "late": "_late_comer"} {
		own := samples.Of(top.Path + "/" + name).In("main.spend")
		named := own.Where(func(s testbed.Sample) bool {
			return strings.HasSuffix(s.Functions[0], suffix) && s.Frames[0].File == "[bpf]"
		})
		assert.Greater(t, named.CPU(), own.CPU()/4, name)
	}

	inVDSO := samples.Of(top.Path + "/clock").Where(func(s testbed.Sample) bool { return s.Frames[0].File == "[vdso]" })
	require.NotEmpty(t, inVDSO)
	vdso, err := objfile.VDSO()
	require.NoError(t, err)
	assert.Equal(t, vdso.BuildIDs.HeadTailLength, inVDSO[0].Frames[0].Attributes["process.executable.build_id.htlhash"])
	for _, s := range inVDSO {
		assert.Regexp(t, `clock_gettime$|^\[vdso\]\+0x`, s.Functions[0])
	}
}

func TestFilesThatWereDeletedOrReplacedKeepTheirNames(t *testing.T) {
	top := testbed.NewCgroup(t)
	program, library := testbed.CWorkload(t, "in_program"), testbed.CWorkload(t, "in_library", "-shared", "-fPIC", "-Wl,-z,noseparate-code")
	// The loader maps all of this library as code and then its data over the end, as is usual on arm64.
	p := top.Start(program, "wait", "spin", "200", "dlopen", library, "wait", "spin", "200", "wait").Waiting()
	require.NoError(t, os.Rename(testbed.CWorkload(t, "impostor"), program))
	a := startAgent(t, top)
	p.Resume().Waiting()
	require.NoError(t, os.Remove(library))
	p.Resume().Waiting()
	samples := a.finish()

	assert.Greater(t, samples.Share("in_program"), 0.4)
	assert.Greater(t, samples.Share("in_library"), 0.4)
	assert.Equal(t, samples.CPU(), samples.With("process.executable.name", "in_program").CPU())
}

func TestAFileOverwrittenInPlaceLendsNoNames(t *testing.T) {
	top, path := testbed.NewCgroup(t), filepath.Join(t.TempDir(), "server")
	older, newer := testbed.CWorkload(t, "version_1"), testbed.CWorkload(t, "version_2")
	a := startAgent(t, top, func(c *Config) { c.CollectionInterval = maxInterval })
	testbed.Copy(t, older, path)
	top.Child("old").Run(path, "spin", "200")
	testbed.Copy(t, newer, path)
	top.Child("new").Run(path, "spin", "200")
	samples := a.finish()

	assertMostlyIn(t, samples.Of(top.Path+"/old"), "server+0x*")
	assertMostlyIn(t, samples.Of(top.Path+"/new"), "version_2")
	assert.Positive(t, a.count("files_unreadable", "changed"))
}

func mountOverlay(t *testing.T, lower string) string {
	root := t.TempDir()
	require.NoError(t, unix.Mount("overlay", root, "overlay", 0, "lowerdir="+lower+":"+t.TempDir()))
	t.Cleanup(func() { _ = unix.Unmount(root, unix.MNT_DETACH) })
	return root
}

func TestTwoRootsWithOnePathShareNoNamesAndBothUnmount(t *testing.T) {
	top, launcher := testbed.NewCgroup(t), testbed.CWorkload(t, "launcher")
	roots := map[string]string{}
	for _, name := range []string{"first_server", "other_server"} {
		lower := t.TempDir()
		// One build id for both, as a tenant could arrange.
		testbed.Copy(t, testbed.CWorkload(t, name, "-static", "-DSTATIC", "-Wl,--build-id=0x1234"), lower+"/app/server")
		roots[name] = mountOverlay(t, lower)
	}
	a := startAgent(t, top)
	for name, root := range roots {
		top.Child(name).Run(launcher, "chroot", root, "exec", "/app/server", "spin", "300")
	}
	for _, root := range roots {
		testbed.WaitFor(t, "the root to unmount", func() bool { return unix.Unmount(root, 0) == nil })
	}
	samples := a.finish()
	for name := range roots {
		assertMostlyIn(t, samples.Of(top.Path+"/"+name), name)
		assert.Equal(t, samples.In(name).CPU(), samples.Of(top.Path+"/"+name).In(name).CPU())
	}
}

func TestADamagedFileCostsOnlyItsOwnNames(t *testing.T) {
	top, sound := testbed.NewCgroup(t), testbed.CWorkload(t, "hot_loop")
	parsed, err := elf.Open(sound)
	require.NoError(t, err)
	defer parsed.Close()
	symtab := slices.IndexFunc(parsed.Sections, func(s *elf.Section) bool { return s.Type == elf.SHT_SYMTAB })
	damage := map[string]func([]byte) []byte{
		"sound":     func(file []byte) []byte { return file },
		"truncated": func(file []byte) []byte { return file[:parsed.Sections[symtab].Offset+10] },
		"false-size": func(file []byte) []byte {
			header := binary.LittleEndian.Uint64(file[0x28:]) + uint64(symtab)*64
			binary.LittleEndian.PutUint64(file[header+0x20:], 1<<40)
			return file
		},
	}
	a := startAgent(t, top)
	for name, apply := range damage {
		file, err := os.ReadFile(sound)
		require.NoError(t, err)
		path := filepath.Join(t.TempDir(), name)
		require.NoError(t, os.WriteFile(path, apply(file), 0o755))
		top.Child(name).Run(path, "spin", "200")
	}
	samples := a.finish()

	assertMostlyIn(t, samples.Of(top.Path+"/sound"), "hot_loop")
	assertMostlyIn(t, samples.Of(top.Path+"/truncated"), "truncated+0x*")
	assertMostlyIn(t, samples.Of(top.Path+"/false-size"), "false-size+0x*")
	assert.Positive(t, a.count("files_unreadable", "malformed"))
	statuses := a.pool.Status()
	require.Len(t, statuses, 3)
	assert.ErrorIs(t, statuses[0].LastError, objfile.ErrMalformed, statuses[0].Labels)
	assert.NoError(t, statuses[1].LastError, statuses[1].Labels)
}

func TestAReadThatNeverReturnsCostsOnlyThatFile(t *testing.T) {
	top := testbed.NewCgroup(t)
	hung, sound := testbed.CWorkload(t, "hung_loop"), testbed.CWorkload(t, "sound_loop")
	p := top.Child("hung").Start(hung, "spin", "1", "wait", "spin", "600000").Waiting()
	// Each later open of the file waits for a permission that is never given.
	gate, err := unix.FanotifyInit(unix.FAN_CLASS_CONTENT|unix.FAN_CLOEXEC, unix.O_RDONLY)
	require.NoError(t, err)
	defer unix.Close(gate)
	require.NoError(t, unix.FanotifyMark(gate, unix.FAN_MARK_ADD, unix.FAN_OPEN_PERM, unix.AT_FDCWD, hung))

	// While the reader waits it cannot filter out other tests' new cgroups, whose large stacks would fill the ring.
	// So the agent is shown this test's tree alone, and the kernel turns away what lies outside.
	root := t.TempDir()
	require.NoError(t, os.MkdirAll(root+"/sys/fs", 0o755))
	require.NoError(t, os.Symlink("/sys/devices", root+"/sys/devices"))
	require.NoError(t, os.Symlink(top.Dir, root+"/sys/fs/cgroup"))
	a := startAgent(t, top, func(c *Config) { c.RootPath, c.Cgroups.Include = root, []string{"/**"} })
	p.Resume()
	testbed.WaitFor(t, "the file to be given up on", func() bool { return a.count("files_unreadable", "timeout") >= 3 })
	top.Child("sound").Run(sound, "spin", "300")
	samples := a.finish()

	assertMostlyIn(t, samples.Of("/sound"), "sound_loop")
	assertMostlyIn(t, samples.Of("/hung"), "hung_loop+0x*")
	assert.Zero(t, a.count("samples_lost"))
}
