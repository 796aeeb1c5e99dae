// Package testbed gives tests the real thing: cgroups of their own, programs
// with known functions to run in them, and a plain view of the profiles that come out.
package testbed
