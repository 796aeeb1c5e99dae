// Package symbolize names addresses: from Go's pclntab, DWARF, ELF symbol
// tables, MiniDebugInfo and the kernel's kallsyms. Its cache holds indices of
// files and the names of the addresses that were sampled, so each is read once.
package symbolize
