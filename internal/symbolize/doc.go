// Package symbolize names addresses: from ELF symbol tables, Go's pclntab and
// the kernel's kallsyms. Its cache holds only an index of each file's
// functions; names are read from the file for the few that were sampled.
package symbolize
