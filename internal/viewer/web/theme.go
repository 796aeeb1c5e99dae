package web

import (
	"embed"
	"net/http"
)

//go:embed theme
var theme embed.FS

// HandleTheme adds the files that every page shares, below /theme/.
func HandleTheme(mux *http.ServeMux) { mux.Handle("GET /theme/{file}", http.FileServerFS(theme)) }
