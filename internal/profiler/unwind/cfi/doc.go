// Package cfi reads call frame information, .eh_frame and .debug_frame: the
// rules that find a caller's registers from any address in a function. It reads
// one function at a time, and trusts nothing in the file.
package cfi
