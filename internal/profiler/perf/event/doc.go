// Package event parses the names of perf events, in perf's spellings and in
// Mesos's. It asks nothing of the machine, so a configuration is valid or not
// wherever it is read.
package event
