// goheap cases|shares|leak|bursts: allocations with known answers. For cases, it prints the runtime's own.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync"
	"time"
)

type node struct {
	next  *node
	value [5]int
}

type wide struct {
	next  *wide
	value [100]int
}

var (
	list    *node
	last    *wide
	bytes   []byte
	numbers []int64
	small   *int16
	hoard   [][]byte
	cache   [120][]byte
	revived = make(chan *node, 1)
)

//go:noinline
func linked() {
	for i := 0; i < 1000; i++ {
		list = &node{next: list}
	}
}

//go:noinline
func dropped() {
	for i := 0; i < 500; i++ {
		last = &wide{}
	}
	last = nil
}

//go:noinline
func sliced() {
	for i := 0; i < 10; i++ {
		numbers = make([]int64, 10000+i%1)
	}
	numbers = nil
}

//go:noinline
func tiny() {
	for i := 0; i < 800; i++ {
		small = new(int16)
	}
	small = nil
}

//go:noinline
func finalized() *node {
	return &node{}
}

//go:noinline
func deep(depth int) int {
	var frame [100]int
	if depth > 0 {
		frame[depth%100] = deep(depth - 1)
	}
	return frame[0]
}

// In nanoseconds, of all threads.
func timeWithoutCPU() (total uint64) {
	paths, _ := filepath.Glob("/proc/self/task/*/schedstat")
	for _, path := range paths {
		var ran, queued uint64
		text, _ := os.ReadFile(path)
		if _, err := fmt.Sscan(string(text), &ran, &queued); err == nil {
			total += queued
		}
	}
	return total
}

func cases() {
	var before, after runtime.MemStats
	runtime.SetFinalizer(finalized(), func(n *node) { revived <- n })
	runtime.GC()
	runtime.ReadMemStats(&before)
	linked()
	dropped()
	sliced()
	tiny()
	runtime.ReadMemStats(&after)
	go deep(1000)
	time.Sleep(20 * time.Millisecond)
	runtime.GC()
	runtime.GC()
	fmt.Println(after.Mallocs-before.Mallocs, after.TotalAlloc-before.TotalAlloc)
	runtime.ReadMemStats(&after)
	fmt.Println(after.NumGC, after.PauseTotalNs, timeWithoutCPU())
	for _, class := range after.BySize {
		fmt.Print(class.Size, " ")
	}
}

//go:noinline
func garbage() {
	bytes = make([]byte, 768)
}

//go:noinline
func kept() {
	list = &node{next: list}
}

//go:noinline
func leaky() {
	hoard = append(hoard, make([]byte, 1024))
}

//go:noinline
func cached(i int) {
	cache[i*i%397%len(cache)] = make([]byte, 1024)
}

// Ever more goroutines, which all end. No collection frees what they had.
func bursts() {
	debug.SetGCPercent(-1)
	for size := 10; size <= 400; size += 10 {
		var started, ended sync.WaitGroup
		started.Add(size)
		ended.Add(size)
		for i := 0; i < size; i++ {
			go func() {
				started.Done()
				started.Wait()
				ended.Done()
			}()
		}
		ended.Wait()
		garbage()
		time.Sleep(time.Millisecond)
	}
}

//go:noinline
func stuck() {
	go func() { select {} }()
}

// The runtime keeps the stacks of those that end, for the next ones.
//
//go:noinline
func passing(count int) {
	var ended sync.WaitGroup
	ended.Add(count)
	for i := 0; i < count; i++ {
		go ended.Done()
	}
	ended.Wait()
}

func main() {
	switch os.Args[1] {
	case "shares":
		for i := 0; i < 1000000; i++ {
			garbage()
			kept()
		}
		runtime.GC()
	case "bursts":
		bursts()
	case "leak":
		for i := 0; i < 400; i++ {
			cached(i)
		}
		for i := 0; i < 400; i++ {
			leaky()
			cached(i)
			passing(i / 8)
			if i%4 == 0 {
				stuck()
			}
			garbage()
			if i%40 == 39 {
				runtime.GC()
			}
			time.Sleep(500 * time.Microsecond)
		}
	default:
		cases()
	}
}
