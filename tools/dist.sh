#!/bin/bash
# dist.sh [DIRECTORY]: writes the archives, the Debian packages and their checksums.
# One commit and one version of Go give the same bytes anywhere.
set -euo pipefail
out=$(realpath -m "${1:-dist}")
cd "$(dirname "$0")/.."
version=$(sed -n 's/^  version: //p' builder-config.yaml)
SOURCE_DATE_EPOCH=$(git log -1 --format=%ct)
export SOURCE_DATE_EPOCH CGO_ENABLED=0 GOOS=linux GOAMD64=v1 GOARM64=v8.0 GOFLAGS='' LC_ALL=C
umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$out"

# The program is static, so it carries its dependencies' terms with it.
licences() {
  go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/otelcol-perf | sort -u |
    while read -r module dir; do
      find "$dir" -maxdepth 1 -type f \( -iname 'licen[sc]e*' -o -iname 'copying*' -o -iname 'notice*' \) | sort |
        while read -r file; do printf '\n==> %s: %s\n\n' "$module" "${file##*/}" && cat "$file"; done
    done
  printf '\n==> Go\n\n' && cat "$(go env GOROOT)/LICENSE"
}

archive() {
  local name=otelcol-perf_${version}_linux_$GOARCH
  install -D -m 755 -t "$work/$name" "$work/otelcol-perf"
  install -m 644 -t "$work/$name" README.md LICENSE "$work/THIRD_PARTY_LICENSES" deploy/systemd/otelcol-perf.service deploy/debian/paranoid.conf
  tar -C "$work" --sort=name --format=gnu --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 --numeric-owner -c "$name" | gzip -n > "$out/$name.tar.gz"
}

package() {
  local root=$work/deb-$GOARCH
  local units=$root/lib/systemd/system
  install -D -m 755 -t "$root/usr/bin" "$work/otelcol-perf"
  install -D -m 600 deploy/debian/default "$root/etc/default/otelcol-perf" # it may be given a token
  install -D -m 644 LICENSE "$root/usr/share/doc/otelcol-perf/copyright"
  install -m 644 -t "$root/usr/share/doc/otelcol-perf" README.md "$work/THIRD_PARTY_LICENSES"
  install -D -m 644 -t "$units/otelcol-perf.service.d" deploy/debian/paranoid.conf
  sed 's|/usr/local/bin/|/usr/bin/|' deploy/systemd/otelcol-perf.service > "$units/otelcol-perf.service"
  install -D -m 755 -t "$root/DEBIAN" deploy/debian/{postinst,prerm,postrm}
  echo /etc/default/otelcol-perf > "$root/DEBIAN/conffiles"
  sed "s/@VERSION@/${version/-/\~}/; s/@ARCH@/$GOARCH/; s/@KIB@/$(($(stat -c %s "$work/otelcol-perf") / 1024))/" deploy/debian/control > "$root/DEBIAN/control"
  find "$root" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
  dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$out/otelcol-perf_${version}_$GOARCH.deb" > /dev/null
}

for GOARCH in ${ARCHS:-amd64 arm64}; do
  export GOARCH
  go build -trimpath -buildvcs=true -ldflags='-s -w' -o "$work/otelcol-perf" ./cmd/otelcol-perf
  licences > "$work/THIRD_PARTY_LICENSES"
  archive
  package
done
cd "$out"
sha256sum "otelcol-perf_${version}_"* | tee SHA256SUMS
