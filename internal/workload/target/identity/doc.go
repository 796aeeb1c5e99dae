// Package identity reads what a cgroup path says about its workload: which
// container, pod, systemd unit, Nomad task or Mesos container it belongs to.
// It uses the path alone, and recognises each layout under any prefix.
package identity
