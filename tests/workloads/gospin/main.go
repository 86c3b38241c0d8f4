// gospin: writes Go's own profiles of itself, cpu.pprof and heap.pprof.
package main

import (
	"context"
	"os"
	"runtime/pprof"
	"syscall"
)

//go:noinline
func spin(micros int64) {
	var usage syscall.Rusage
	for usage.Utime.Nano()/1000 < micros {
		for i := 0; i < 1000000; i++ {
		}
		syscall.Getrusage(0, &usage)
	}
}

func main() {
	cpu, _ := os.Create("cpu.pprof")
	heap, _ := os.Create("heap.pprof")
	pprof.StartCPUProfile(cpu)
	pprof.Do(context.Background(), pprof.Labels("route", "/a"), func(context.Context) {
		spin(400000)
	})
	pprof.StopCPUProfile()
	pprof.WriteHeapProfile(heap)
}
