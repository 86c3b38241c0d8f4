// golabels SCENE SECONDS [PROFILE]: work under runtime/pprof's labels. It can profile itself too.
package main

import (
	"context"
	"fmt"
	"math/rand"
	"os"
	"os/signal"
	"runtime/pprof"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"
)

var (
	sink     uint64
	garbage  [][]*int
	deadline time.Time
	stop     = make(chan os.Signal, 1)
	scenes   = map[string]func(){
		"routes":      func() { routes(1) },
		"long_routes": func() { routes(10) },
		"many":        many,
		"garbage":     churn,
		"cold":        cold,
	}
)

//go:noinline
func spin(rounds int) {
	value := uint64(3)
	for ; rounds > 0; rounds-- {
		value = value*value*value + 1
	}
	sink = value
}

//go:noinline
func serve_search(unit int) { spin(5 * unit) }

//go:noinline
func serve_cart(unit int) { spin(3 * unit) }

//go:noinline
func serve_login(unit int) { spin(2 * unit) }

func under(work func(), labels ...string) {
	pprof.Do(context.Background(), pprof.Labels(labels...), func(context.Context) { work() })
}

func running() bool { return len(stop) == 0 && time.Now().Before(deadline) }

// Each request has a goroutine of its own, which inherits the labels.
func routes(length int) {
	done := make(chan bool)
	request := func(route string, serve func(int), unit int) {
		under(func() { go func() { serve(unit); done <- true }() }, "route", route)
	}
	for running() {
		// Go's own profiler could fall in step with rounds of one length.
		unit := length * (5000 + rand.Intn(30000))
		request("/search", serve_search, unit)
		request("/cart", serve_cart, unit)
		request("/login", serve_login, unit)
		_, _, _ = <-done, <-done, <-done
	}
}

// Sets of 1 to 32 labels, made anew each time. As maps, some overflow and some are half grown.
func many() {
	for running() {
		labels := []string{"count", ""}
		for count := 1; count <= 32; count++ {
			labels[1] = strconv.Itoa(count)
			under(func() { serve_login(100000) }, labels...)
			labels = append(labels, fmt.Sprint("key", count), strings.Repeat("v", count))
		}
	}
}

// Allocating runs on the system stack, and keeps the collector busy. The heap is small, as fresh
// pages can be so slow to come that a large one would not reach a collection in a short run.
func churn() {
	garbage = make([][]*int, 200)
	under(func() {
		for i := 0; running(); i++ {
			garbage[i%len(garbage)] = make([]*int, 5000)
		}
	}, "job", "allocate")
}

// The value is a constant, and its page is not in memory.
func cold() {
	value := "never looked at"
	page := *(*uintptr)(unsafe.Pointer(&value)) &^ 4095
	under(func() {
		for running() {
			syscall.Syscall(syscall.SYS_MADVISE, page, 4096, syscall.MADV_DONTNEED)
			serve_login(1000000)
		}
	}, "constant", value)
}

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[2], 64)
	if len(os.Args) > 3 {
		file, _ := os.Create(os.Args[3])
		pprof.StartCPUProfile(file)
		signal.Notify(stop, syscall.SIGTERM)
		defer pprof.StopCPUProfile()
	}
	fmt.Println("ready")
	deadline = time.Now().Add(time.Duration(seconds * float64(time.Second)))
	scenes[os.Args[1]]()
}
