#!/bin/bash
# Puts the orchestrators and the interpreters in .cache/e2e, once. Debian's packages are unpacked and not installed, so that no service starts.
set -euo pipefail
tools=$(realpath -m "$(dirname "$0")/../../.cache/e2e")
cmp -s "$0" "$tools/fetched-by" && exit
for program in micromamba apt-get; do
  command -v $program > /dev/null || { echo "make e2e needs $program, to fetch Kubernetes, Docker, Nomad and the runtimes" >&2; exit 1; }
done
rm -rf "$tools"
mkdir -p "$tools/packages"

create() { micromamba create -q -y -p "$tools/$1" --override-channels -c conda-forge "${@:2}"; }
# 1.6.3 is the last Nomad that is open source.
create conda kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 etcd nomad=1.6.3
for version in 3.{8..14}; do create "python-$version" "python=$version"; done
create python-3.14t python-freethreading=3.14
create py-spy py-spy
for version in 18 20 22 24 25 26; do create "node-$version" "nodejs=$version"; done
PATH=$tools/node-22/bin:$PATH npm install --silent --ignore-scripts --prefix "$tools/express" express@4.21.2 ejs@3.1.10
for version in 8 11 17 {20..25}; do create "jdk-$version" "openjdk=$version"; done
(
  cd "$tools/packages"
  apt-get download -q containerd containernetworking-plugins docker.io runc tini libjetty9-java libservlet-api-java
  for package in *.deb; do dpkg -x "$package" ../debian; done
  rm ./*.deb
  # By version, since another source can have a nodejs of its own.
  version=$(apt-cache show --no-all-versions libnode108 | sed -n 's/^Version: //p')
  apt-get download -q "nodejs=$version" libnode108 libbrotli1 libc-ares2 libicu72 libnghttp2-14 libuv1 node-acorn node-cjs-module-lexer node-undici
  for package in *.deb; do dpkg -x "$package" ../node-debian; done
)
rm -r "$tools/packages"
ln -sf tini-static "$tools/debian/usr/bin/docker-init"
cp "$0" "$tools/fetched-by"
