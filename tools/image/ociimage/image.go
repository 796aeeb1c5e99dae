// Package ociimage writes container images with no daemon. The same input always gives the same bytes.
package ociimage

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// Image has one layer for each architecture.
type Image struct {
	// Name has a registry and a tag, as in localhost/agent:1.0.
	Name            string
	Entrypoint, Cmd []string
	WorkingDir      string
	// Platforms are all Linux. A Docker that stores no multi-arch images loads the first.
	Platforms []Platform
}

// Platform is what an image holds for one architecture.
type Platform struct {
	// Architecture is spelt as in GOARCH.
	Architecture string
	Files        []File
}

const (
	mediaPrefix = "application/vnd.oci.image."
	indexType   = mediaPrefix + "index.v1+json"
)

// Docker would complete a shorter name, and containerd would not.
var fullName = regexp.MustCompile(`^(?:localhost|[\w-]+(?:\.[\w-]+)+|[\w.-]+:\d+)(?:/[a-z0-9]+(?:[._-]+[a-z0-9]+)*)+:(\w[\w.-]{0,127})$`)

type object = map[string]any

type descriptor struct {
	MediaType   string `json:"mediaType"`
	Digest      string `json:"digest"`
	Size        int    `json:"size"`
	Platform    object `json:"platform,omitempty"`
	Annotations object `json:"annotations,omitempty"`
}

func (d descriptor) path() string { return "blobs/" + strings.Replace(d.Digest, ":", "/", 1) }

// Write writes an OCI layout as a tar archive, which `ctr images import` and `docker load` both read.
func (image Image) Write(w io.Writer) error {
	name := fullName.FindStringSubmatch(image.Name)
	if name == nil {
		return fmt.Errorf("%q is not a full image name, such as registry.example.com/team/agent:1.0", image.Name)
	}
	if len(image.Platforms) == 0 {
		return errors.New("an image needs at least one architecture")
	}
	var l layout
	var manifests []descriptor
	for i, p := range image.Platforms {
		layer, unpacked, err := l.addLayer(p.Files)
		if err != nil {
			return err
		}
		config := l.addBlob(mediaPrefix+"config.v1+json", encode(object{
			"os": "linux", "architecture": p.Architecture,
			"config": object{"Entrypoint": image.Entrypoint, "Cmd": image.Cmd, "WorkingDir": image.WorkingDir},
			"rootfs": object{"type": "layers", "diff_ids": []string{unpacked}},
		}))
		const manifestType = mediaPrefix + "manifest.v1+json"
		manifest := l.addBlob(manifestType, encode(object{"schemaVersion": 2, "mediaType": manifestType, "config": config, "layers": []descriptor{layer}}))
		manifest.Platform = object{"os": "linux", "architecture": p.Architecture}
		manifests = append(manifests, manifest)
		if i == 0 {
			l.add("manifest.json", encode([]object{{"Config": config.path(), "RepoTags": []string{image.Name}, "Layers": []string{layer.path()}}}))
		}
	}
	// Importers take each entry of index.json as an image, so the architectures go in an index below it.
	all := l.addBlob(indexType, index(manifests...))
	all.Annotations = object{"io.containerd.image.name": image.Name, "org.opencontainers.image.ref.name": name[1]}
	l.add("index.json", index(all))
	l.add("oci-layout", encode(object{"imageLayoutVersion": "1.0.0"}))
	return writeTar(w, l)
}

type layout []File

func (l *layout) add(path string, data []byte) {
	*l = append(*l, File{Path: path, Mode: 0o644, Data: data})
}

func (l *layout) addBlob(mediaType string, data []byte) descriptor {
	d := descriptor{MediaType: mediaType, Digest: fmt.Sprintf("sha256:%x", sha256.Sum256(data)), Size: len(data)}
	l.add(d.path(), data)
	return d
}

// addLayer also returns the digest of the layer before compression.
func (l *layout) addLayer(files []File) (descriptor, string, error) {
	var packed bytes.Buffer
	compressor, hash := gzip.NewWriter(&packed), sha256.New()
	if err := errors.Join(writeTar(io.MultiWriter(compressor, hash), files), compressor.Close()); err != nil {
		return descriptor{}, "", err
	}
	return l.addBlob(mediaPrefix+"layer.v1.tar+gzip", packed.Bytes()), fmt.Sprintf("sha256:%x", hash.Sum(nil)), nil
}

func index(manifests ...descriptor) []byte {
	return encode(object{"schemaVersion": 2, "mediaType": indexType, "manifests": manifests})
}

func encode(value any) []byte {
	data, _ := json.Marshal(value) // strings, numbers, and lists and maps of them cannot fail
	return data
}
