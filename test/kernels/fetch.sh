#!/bin/bash
# fetch.sh ARCH KERNEL: unpacks Debian's cloud kernel, a static busybox and Python into
# .cache/kernels, and prints the directory. Nothing is installed.
set -euo pipefail
arch=$1 version=$2
cache=$(realpath -m "$(dirname "$0")/../../.cache/kernels")
out=$cache/$arch-$version
if [ ! -d "$out/python" ]; then
  rm -rf "$out"
  state=$cache/apt-$arch
  mkdir -p "$state"/{lists/partial,cache/archives/partial}
  : > "$state/status"
  apt=(-o "APT::Architecture=$arch" -o "APT::Architectures::=$arch" -o "Dir::State::Lists=$state/lists"
    -o "Dir::State::status=$state/status" -o "Dir::Cache=$state/cache" -o "APT::Sandbox::User=$(id -un)")
  apt-get "${apt[@]}" -qq update >&2
  image=$(apt-cache "${apt[@]}" pkgnames "linux-image-$version." | grep -E "[0-9]-cloud-$arch\$" | sort -V | tail -n 1)
  work=$(mktemp -d -p "$cache")
  (cd "$work" && apt-get "${apt[@]}" -qq download "$image" "busybox-static:$arch" >&2 && for deb in *.deb; do dpkg -x "$deb" root; done)
  mkdir "$work/python"
  (cd "$work/python" && apt-get "${apt[@]}" -qq download {python3.11-minimal,libpython3.11-{minimal,dev},libc6,libexpat1,zlib1g}:"$arch" >&2 &&
    for deb in *.deb; do dpkg -x "$deb" ../root/python; done)
  mv "$work/root" "$out"
  rm -r "$work"
fi
echo "$out"
