package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatADependencyLacksOnOneSystemIsFound(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"go.mod":                 "module example\n",
		"top.go":                 "package top\nimport _ \"example/below\"\n",
		"below/below.go":         "package below\nfunc F() { open() }\n",
		"below/open_linux.go":    "package below\nfunc open() {}\n",
		"below/wrong_riscv64.go": "package below\nvar _ int = \"text\"\n",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
	assert.NoError(t, check("linux/arm64", "."))
	assert.ErrorContains(t, check("windows/amd64", "."), "undefined: open")
	assert.ErrorContains(t, check("linux/riscv64", "."), "wrong_riscv64.go")
	assert.Error(t, check("linux/arm64", "./absent/..."))
}
