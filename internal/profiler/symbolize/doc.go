// Package symbolize names addresses: from Go's pclntab, DWARF, ELF symbol
// tables, MiniDebugInfo and the kernel's kallsyms.
//
// The tables stay in their files. The cache holds the names of sampled
// addresses, so that each is read once, and indexes that say where in a file
// to look. A function's name never depends on an index: without one, a single
// pass over the symbol table names all of an interval's new addresses. Lines
// from DWARF do need an index, and wait until there are CPU time and memory for it.
//
// Tenants write these files, and a read from one may never return. So every
// file is read in a guarded call, on behalf of a tenant that sampled it, and
// each tenant has its own limits on calls, on CPU time and in the cache.
package symbolize
