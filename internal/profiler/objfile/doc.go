// Package objfile finds and holds the files that processes have mapped, and
// reads their ELF headers. Any tenant can write those files, so every read has
// a limit of size and of time, and none is mapped into memory.
package objfile
