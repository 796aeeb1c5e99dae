package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const testName = "registry.example.com:5000/team/agent:1.0"

func file(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

// smallProgram is an ELF header and one empty segment.
func smallProgram(t *testing.T, machine elf.Machine, segment elf.ProgType) []byte {
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(machine), Version: 1, Phoff: 64, Phentsize: 56, Phnum: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	data, err := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header64
		elf.Prog64
	}{header, elf.Prog64{Type: uint32(segment)}})
	require.NoError(t, err)
	return data
}

func certificate() []byte {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

func packed(t *testing.T, programs ...[]byte) []byte {
	var paths []string
	for _, p := range programs {
		paths = append(paths, file(t, p))
	}
	output := filepath.Join(t.TempDir(), "image.tar")
	require.NoError(t, pack(output, testName, file(t, certificate()), paths))
	data, err := os.ReadFile(output)
	require.NoError(t, err)
	return data
}

// untar returns the regular files, and checks that nothing says when or by whom they were packed.
func untar(t *testing.T, data []byte) map[string][]byte {
	files := map[string][]byte{}
	for archive := tar.NewReader(bytes.NewReader(data)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		require.NoError(t, err)
		assert.Zero(t, header.ModTime.Unix(), header.Name)
		assert.Zero(t, header.Uid, header.Name)
		if header.Typeflag == tar.TypeReg {
			files[header.Name], err = io.ReadAll(archive)
			require.NoError(t, err)
		}
	}
}

type descriptor struct {
	Digest      string
	Size        int
	Platform    struct{ OS, Architecture string }
	Annotations map[string]string
}

func (d descriptor) path() string { return "blobs/" + strings.Replace(d.Digest, ":", "/", 1) }

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

func TestEachArchitectureGetsItsOwnProgram(t *testing.T) {
	programs := map[string][]byte{"arm64": smallProgram(t, elf.EM_AARCH64, elf.PT_LOAD), "amd64": smallProgram(t, elf.EM_X86_64, elf.PT_LOAD)}
	files := untar(t, packed(t, programs["arm64"], programs["amd64"]))
	blob := func(d descriptor) []byte {
		data := files[d.path()]
		require.Equal(t, d.Digest, digest(data))
		require.Len(t, data, d.Size)
		return data
	}
	var top, index struct{ Manifests []descriptor }
	require.NoError(t, json.Unmarshal(files["index.json"], &top))
	require.Len(t, top.Manifests, 1)
	assert.Equal(t, testName, top.Manifests[0].Annotations["io.containerd.image.name"])
	require.NoError(t, json.Unmarshal(blob(top.Manifests[0]), &index))
	require.Len(t, index.Manifests, 2)

	for i, architecture := range []string{"arm64", "amd64"} {
		var manifest struct {
			Config descriptor
			Layers []descriptor
		}
		require.NoError(t, json.Unmarshal(blob(index.Manifests[i]), &manifest))
		assert.Equal(t, architecture, index.Manifests[i].Platform.Architecture)
		require.Len(t, manifest.Layers, 1)
		inflater, err := gzip.NewReader(bytes.NewReader(blob(manifest.Layers[0])))
		require.NoError(t, err)
		layer, err := io.ReadAll(inflater)
		require.NoError(t, err)
		assert.Equal(t, map[string][]byte{"otelcol-perf": programs[architecture], "etc/ssl/certs/ca-certificates.crt": certificate()}, untar(t, layer))
		assert.JSONEq(t, fmt.Sprintf(`{"os": "linux", "architecture": %q, "rootfs": {"type": "layers", "diff_ids": [%q]},
			"config": {"Entrypoint": ["/otelcol-perf"], "Cmd": ["--config=builtin:local"], "WorkingDir": "/var/lib/otelcol-perf"}}`,
			architecture, digest(layer)), string(blob(manifest.Config)))
		if i == 0 {
			assert.JSONEq(t, fmt.Sprintf(`[{"Config": %q, "Layers": [%q], "RepoTags": [%q]}]`, manifest.Config.path(), manifest.Layers[0].path(), testName),
				string(files["manifest.json"]), "an older Docker loads the first")
		}
	}
}

func TestTheSameProgramsGiveTheSameArchive(t *testing.T) {
	amd64, arm64 := smallProgram(t, elf.EM_X86_64, elf.PT_LOAD), smallProgram(t, elf.EM_AARCH64, elf.PT_LOAD)
	assert.Equal(t, packed(t, amd64, arm64), packed(t, amd64, arm64))
}

func TestAnImageThatCouldNotRunIsRefused(t *testing.T) {
	good, trusted := file(t, smallProgram(t, elf.EM_X86_64, elf.PT_LOAD)), file(t, certificate())
	for message, c := range map[string]struct {
		name, certificates string
		programs           []string
	}{
		"not a full image name":     {"agent:1.0", trusted, []string{good}},
		"holds no certificate":      {testName, good, []string{good}},
		"at least one architecture": {testName, trusted, nil},
		"second program for amd64":  {testName, trusted, []string{good, good}},
		"not a Linux program":       {testName, trusted, []string{trusted}},
		"CGO_ENABLED=0":             {testName, trusted, []string{file(t, smallProgram(t, elf.EM_X86_64, elf.PT_INTERP))}},
		"built for EM_RISCV":        {testName, trusted, []string{file(t, smallProgram(t, elf.EM_RISCV, elf.PT_LOAD))}},
	} {
		output := filepath.Join(t.TempDir(), "image.tar")
		assert.ErrorContains(t, pack(output, c.name, c.certificates, c.programs), message)
		assert.NoFileExists(t, output)
	}
}
