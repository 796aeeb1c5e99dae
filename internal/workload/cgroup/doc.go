// Package cgroup finds the mounted cgroup hierarchies and lists what is in them.
package cgroup
