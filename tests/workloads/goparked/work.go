package main

import (
	"fmt"
	"math/rand"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

// The time that all workers have spent in each step.
var spent [4]int64

func timed(step int, do func()) {
	start := time.Now()
	do()
	atomic.AddInt64(&spent[step], int64(time.Since(start)))
}

func around(ms int) time.Duration {
	return time.Duration(float64(ms) * (0.5 + rand.Float64()) * float64(time.Millisecond))
}

var slowness = 1

func askStock() { time.Sleep(around(6 * slowness)) }

func askPrice() { time.Sleep(around(3 * slowness)) }

func computeTax() {
	for end := time.Now().Add(around(2)); time.Now().Before(end); {
	}
}

func syncDisk() {
	pause := syscall.NsecToTimespec(int64(around(4)))
	for syscall.Nanosleep(&pause, &pause) != nil {
	}
}

// One of the workers also runs, and blocks its thread. SIGUSR1 has them tell their times so far.
func work(workers int) {
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR1)
	slowness += workers / 100
	for i := 0; i < workers; i++ {
		go func(isFirst bool) {
			for {
				timed(0, askStock)
				timed(1, askPrice)
				if isFirst {
					timed(2, computeTax)
					timed(3, syncDisk)
				}
			}
		}(i == 0)
	}
	fmt.Println("ready")
	for range asked {
		for step := range spent {
			fmt.Print(atomic.LoadInt64(&spent[step]), " ")
		}
		fmt.Println()
	}
}
