//go:build linux && (amd64 || arm64)

package hotspot

import (
	"math"
	"strings"
)

const (
	// maxEntries is thrice the longest table of any JDK.
	maxEntries = 4096
	// maxIdentifier is longer than any name in them that is of use here.
	maxIdentifier = 96
)

// exported lists the variables through which libjvm describes its own structures, each after "gHotSpotVM".
var exported = [...]string{
	"Structs", "StructEntryArrayStride", "StructEntryTypeNameOffset", "StructEntryFieldNameOffset", "StructEntryTypeStringOffset",
	"StructEntryIsStaticOffset", "StructEntryOffsetOffset", "StructEntryAddressOffset",
	"Types", "TypeEntryArrayStride", "TypeEntryTypeNameOffset", "TypeEntrySizeOffset",
}

// symbols has the address of each of them.
type symbols [len(exported)]uint64

// tables is what those variables lead to. Keys are as in C++, such as "Klass::_name".
type tables struct {
	fields  map[string]field
	statics map[string]uint64
	sizes   map[string]uint64
	// lacking is set once something that is needed has not been found.
	lacking bool
}

// readTables reads them from the process, since the VM fills in parts of them as it starts.
func readTables(r *reader, addresses *symbols, bias uint64) *tables {
	value := map[string]uint64{}
	for i, name := range exported {
		value[name] = r.word(addresses[i] + bias)
	}
	t := &tables{fields: map[string]field{}, statics: map[string]uint64{}, sizes: map[string]uint64{}}
	name := func(pointer uint64) string { return r.text(r.word(pointer), maxIdentifier) }
	for i := range uint64(maxEntries) {
		entry := value["Types"] + i*value["TypeEntryArrayStride"]
		typeName := name(entry + value["TypeEntryTypeNameOffset"])
		if typeName == "" {
			break
		}
		t.sizes[typeName] = r.word(entry + value["TypeEntrySizeOffset"])
	}
	for i := range uint64(maxEntries) {
		entry := value["Structs"] + i*value["StructEntryArrayStride"]
		typeName := name(entry + value["StructEntryTypeNameOffset"])
		if typeName == "" {
			break
		}
		key := typeName + "::" + name(entry+value["StructEntryFieldNameOffset"])
		if r.int32(entry+value["StructEntryIsStaticOffset"]) != 0 {
			t.statics[key] = r.word(entry + value["StructEntryAddressOffset"])
		} else if offset := r.word(entry + value["StructEntryOffsetOffset"]); offset < math.MaxInt16 {
			t.fields[key] = field{uint16(offset), t.width(name(entry + value["StructEntryTypeStringOffset"]))}
		}
	}
	return t
}

// width is a type's size if that is an integer's, and otherwise a pointer's.
func (t *tables) width(typeName string) uint8 {
	typeName = strings.TrimPrefix(typeName, "volatile ")
	if typeName == "int16_t" { // not every JDK that uses it lists it
		return 2
	}
	switch size := t.sizes[typeName]; size {
	case 1, 2, 4:
		return uint8(size)
	default:
		return 8
	}
}

// optional returns the field under the first of its names that this VM has, if any.
func (t *tables) optional(names ...string) field {
	for _, name := range names {
		if f, found := t.fields[name]; found {
			return f
		}
	}
	return field{}
}

func (t *tables) field(names ...string) field {
	f := t.optional(names...)
	t.lacking = t.lacking || !f.exists()
	return f
}

func (t *tables) static(names ...string) uint64 {
	for _, name := range names {
		if address := t.statics[name]; address != 0 {
			return address
		}
	}
	t.lacking = true
	return 0
}

func (t *tables) size(name string) uint64 {
	size := t.sizes[name]
	if size == 0 || size > blockSize {
		t.lacking = true
		return 0
	}
	return size
}
