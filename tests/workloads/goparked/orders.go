package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
)

// As orders.py does.
func orders(workers int) {
	var rounds int64
	slowness = 333
	for i := 0; i < workers; i++ {
		go func() {
			for {
				timed(0, askStock)
				timed(1, askPrice)
			}
		}()
	}
	go func() {
		for sum := 0; sum >= 0; atomic.AddInt64(&rounds, 1) {
			for i := 0; i < 100000; i++ {
				sum ^= i
			}
		}
	}()
	fmt.Println("ready", runtime.NumGoroutine())
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Println(atomic.LoadInt64(&spent[0]), atomic.LoadInt64(&spent[1]), atomic.LoadInt64(&rounds))
	}
	os.Exit(0)
}
