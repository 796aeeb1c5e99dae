//go:build linux

package symbolize

import (
	"debug/elf"
	"debug/gosym"
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const (
	magicGo12  = 0xfffffffb
	magicGo116 = 0xfffffffa
	magicGo118 = 0xfffffff0
	magicGo120 = 0xfffffff1
)

var goFormats = []uint32{magicGo12, magicGo116, magicGo118, magicGo120}

const (
	goText     = 0x401000
	goFunction = 16
)

// goTable writes a pclntab of functions that are goFunction bytes long.
func goTable(magic uint32, names []string) []byte {
	le, count := binary.LittleEndian, len(names)
	field, base, headerWords := 4, uint64(0), 8
	switch magic {
	case magicGo12:
		field, base, headerWords = 8, goText, 1
	case magicGo116:
		field, base, headerWords = 8, goText, 7
	}
	put := func(to []byte, value uint64) []byte { return le.AppendUint64(to, value)[:len(to)+field] }
	headerSize, functionsSize := 8+8*headerWords, (2*count+2)*field

	var functions, records, text []byte
	// Go 1.2 has the names last, and counts everything from the header.
	recordsAt, namesAt := functionsSize, 0
	if magic == magicGo12 {
		recordsAt += headerSize
		namesAt = recordsAt + 64*count
	}
	for i, name := range names {
		start := base + uint64(i*goFunction)
		functions = put(put(functions, start), uint64(recordsAt+len(records)))
		records = append(le.AppendUint32(put(records, start), uint32(namesAt+len(text))), make([]byte, 60-field)...)
		text = append(append(text, name...), 0)
	}
	functions = put(put(functions, base+uint64(count*goFunction)), 0)

	table := le.AppendUint64(append(le.AppendUint32(nil, magic), 0, 0, 1, 8), uint64(count))
	if magic == magicGo12 {
		le.PutUint32(functions[len(functions)-8:], uint32(recordsAt+60)) // an empty table of files
		return append(append(append(table, functions...), records...), text...)
	}
	table = le.AppendUint64(table, 0)
	if magic != magicGo116 {
		table = le.AppendUint64(table, goText)
	}
	table = le.AppendUint64(table, uint64(headerSize))
	for range 4 {
		table = le.AppendUint64(table, uint64(headerSize+len(text)))
	}
	return append(append(append(table, text...), functions...), records...)
}

// goProgram wraps a table in the least of an ELF file.
func goProgram(magic uint32, names ...string) []byte {
	const sectionNames, tableAt = "\x00.gopclntab\x00\x00\x00\x00\x00", 64 + 56 + 2*64 + 16
	table := goTable(magic, names)
	var file []byte
	for _, part := range []any{
		elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Phoff: 64, Phentsize: 56, Phnum: 1, Shoff: 120, Shentsize: 64, Shnum: 2},
		elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R), Vaddr: 0x1000, Filesz: uint64(tableAt + len(table))},
		elf.Section64{Type: uint32(elf.SHT_STRTAB), Off: tableAt - 16, Size: 16},
		elf.Section64{Name: 1, Type: uint32(elf.SHT_PROGBITS), Off: tableAt, Size: uint64(len(table))},
		[]byte(sectionNames), table,
	} {
		file, _ = binary.Append(file, binary.LittleEndian, part)
	}
	return file
}

func TestEveryPclntabFormatAgreesWithDebugGosym(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		magic := rapid.SampledFrom(goFormats).Draw(rt, "format")
		names := rapid.SliceOfN(rapid.StringMatching(`main\.[a-z]{1,200}`), 1, 20).Draw(rt, "names")
		oracle, err := gosym.NewTable(nil, gosym.NewLineTable(goTable(magic, names), goText))
		require.NoError(rt, err)
		require.Len(rt, oracle.Funcs, len(names))

		var addresses []uint64
		var want []Symbol
		for address := uint64(goText - 1); address <= uint64(goText+len(names)*goFunction); address++ {
			addresses, want = append(addresses, address), append(want, Symbol{})
			if fn := oracle.PCToFunc(address); fn != nil {
				want[len(want)-1] = Symbol{Lines: []Line{{Function: &Function{Name: fn.Name}}}, Go: true}
			}
		}
		got, err := New("", roomy()).File(open(t, goProgram(magic, names...)), addresses)
		if magic == magicGo118 || magic == magicGo120 {
			require.ErrorContains(rt, err, "module data is missing", "which costs only the inlined calls")
		} else {
			require.NoError(rt, err)
		}
		require.Equal(rt, want, got)
	})
}
