//go:build profiled

package main

import (
	"os"
	"runtime/pprof"
)

// The linker keeps the heap profile on only if something can read it.
func init() {
	if len(os.Args) > 9 {
		pprof.WriteHeapProfile(os.Stdout)
	}
}
