// Package cgstat reads what the cgroup controllers say of a target, on v1 and
// on v2, and finds the v1 cgroups that speak for it.
package cgstat
