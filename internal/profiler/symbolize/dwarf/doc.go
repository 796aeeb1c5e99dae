// Package dwarf finds the file, line and inlined calls at an address, from
// DWARF 2 to 5. It reads a page at a time and only the units that are asked
// for, under limits of memory and time. debug/dwarf has no limits, and wants
// whole sections in memory.
package dwarf
