// Command goplugin runs the function Main of the plugin that its last argument names.
package main

import (
	"os"
	"plugin"
)

func main() {
	p, err := plugin.Open(os.Args[len(os.Args)-1])
	if err != nil {
		panic(err)
	}
	run, err := p.Lookup("Main")
	if err != nil {
		panic(err)
	}
	run.(func())()
}
