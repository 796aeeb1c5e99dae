// Command image packs builds of the agent, one for each architecture, into a
// container image. `make image` runs it. The Dockerfile describes the same image.
package main

import (
	"bytes"
	"crypto/x509"
	"debug/elf"
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/otelcol-perf/otelcol-perf/tools/image/ociimage"
)

const (
	program = "/otelcol-perf"
	// bundle is the first place where Go looks for CA certificates.
	bundle = "/etc/ssl/certs/ca-certificates.crt"
)

func main() {
	name := flag.String("name", "", "the image's full name, with its tag")
	certificates := flag.String("certificates", bundle, "the CA certificates that the image trusts, in PEM")
	output := flag.String("o", "otelcol-perf.tar", "the archive to write")
	flag.Parse()
	if err := pack(*output, *name, *certificates, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func pack(output, name, certificates string, binaries []string) error {
	trusted, err := os.ReadFile(certificates)
	if err != nil {
		return err
	}
	if !x509.NewCertPool().AppendCertsFromPEM(trusted) {
		return fmt.Errorf("%s holds no certificate in PEM", certificates)
	}
	image := ociimage.Image{Name: name, Entrypoint: []string{program}, Cmd: []string{"--config=builtin:local"}, WorkingDir: "/var/lib/otelcol-perf"}
	seen := map[string]bool{}
	for _, path := range binaries {
		binary, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		architecture, err := architectureOf(binary)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if seen[architecture] {
			return fmt.Errorf("%s is a second program for %s", path, architecture)
		}
		seen[architecture] = true
		image.Platforms = append(image.Platforms, ociimage.Platform{Architecture: architecture, Files: []ociimage.File{
			{Path: program, Mode: 0o755, Data: binary},
			{Path: bundle, Mode: 0o644, Data: trusted},
		}})
	}
	var archive bytes.Buffer
	if err := image.Write(&archive); err != nil {
		return err
	}
	return os.WriteFile(output, archive.Bytes(), 0o644)
}

func architectureOf(binary []byte) (string, error) {
	file, err := elf.NewFile(bytes.NewReader(binary))
	if err != nil {
		return "", fmt.Errorf("not a Linux program: %w", err)
	}
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			return "", errors.New("the image has no dynamic loader: build it with CGO_ENABLED=0")
		}
	}
	architecture, ok := map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}[file.Machine]
	if !ok {
		return "", fmt.Errorf("built for %s, but the agent runs on amd64 and arm64", file.Machine)
	}
	return architecture, nil
}
