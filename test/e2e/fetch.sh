#!/bin/bash
# Puts the orchestrators in .cache/e2e, once. Debian's packages are unpacked and not installed, so that no service starts.
set -euo pipefail
tools=$(realpath -m "$(dirname "$0")/../../.cache/e2e")
cmp -s "$0" "$tools/fetched-by" && exit
for program in micromamba apt-get; do
  command -v $program > /dev/null || { echo "make e2e needs $program, to fetch Kubernetes, Docker and Nomad" >&2; exit 1; }
done
rm -rf "$tools"
mkdir -p "$tools/packages"

# 1.6.3 is the last Nomad that is open source.
micromamba create -q -y -p "$tools/conda" --override-channels -c conda-forge \
  kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 etcd nomad=1.6.3
(
  cd "$tools/packages"
  apt-get download -q containerd containernetworking-plugins docker.io runc tini
  for package in *.deb; do dpkg -x "$package" ../debian; done
)
rm -r "$tools/packages"
ln -sf tini-static "$tools/debian/usr/bin/docker-init"
cp "$0" "$tools/fetched-by"
