// Package process knows what code each process has mapped, at the time of each
// sample. It follows side-band records, and reads /proc only for a process that
// was there first or whose records may have been lost.
package process
