package main

import (
	"compress/flate"
	_ "embed"
	"encoding/json"
	"go/format"
	"io"
	"regexp"
)

//go:embed main_linux.go
var source []byte

// varied formats, searches, encodes and compresses a text, as a real service might.
func varied() {
	formatted := must(format.Source(source))
	words := regexp.MustCompile(`(\w+)\.(\w+)\(`).FindAllStringSubmatch(string(formatted), -1)
	encoded := must(json.Marshal(words))
	var decoded any
	must(0, json.Unmarshal(encoded, &decoded))
	must(compressor.Write(encoded))
}

var compressor = must(flate.NewWriter(io.Discard, flate.BestSpeed))
