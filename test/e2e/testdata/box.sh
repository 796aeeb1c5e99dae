#!/bin/bash
# The first process of a box. It has new namespaces already, and ends, with all else in the box, when its input does.
# HIERARCHIES has the box's cgroup mounts as NAME:OPTIONS. All exist on the machine, so none is made here.
set -euo pipefail
mount --make-rprivate /
mount -t proc proc /proc
umount --recursive /sys
mount -t sysfs -o ro sysfs /sys
mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
for hierarchy in $HIERARCHIES; do
  point=/sys/fs/cgroup/${hierarchy%%:*} options=${hierarchy#*:}
  mkdir "$point"
  if [ -z "$options" ]; then mount -t cgroup2 none "$point"; else mount -t cgroup -o "$options" none "$point"; fi
done

# Nothing in the box may change the machine's sysctls. Those that kubelet and dockerd insist on writing are copies.
for tree in fs kernel vm; do mount --bind -o ro /proc/sys/$tree /proc/sys/$tree; done
mount -t tmpfs tmpfs /run
for sysctl in kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}} vm/{overcommit_memory,panic_on_oom}; do
  copy=$(mktemp -p /run)
  cat /proc/sys/$sysctl > "$copy"
  mount --bind "$copy" /proc/sys/$sysctl
done

for private in /var/lib /var/log /opt; do
  mkdir -p "$HOME/root$private"
  mount --bind "$HOME/root$private" $private
done
mkdir "$HOME"/root/etc{,-work}
mount -t overlay -o "lowerdir=/etc,upperdir=$HOME/root/etc,workdir=$HOME/root/etc-work" overlay /etc
rm -f /etc/{hosts,hostname,resolv.conf}
echo node | tee /etc/hostname | xargs hostname
echo "127.0.0.1 localhost node" > /etc/hosts
touch /etc/resolv.conf
mount --make-rshared /
ip link set lo up

echo ready
exec tini-static -- cat
