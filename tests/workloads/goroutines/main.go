// goroutines scenes|idle N|collected N|pairs N: the scenes of coroutines.h; N that wait; N that
// allocate; N rounds of a pair.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// Written at the end, as a system call would end a goroutine's run.
var measured []byte
var measuring sync.Mutex

// A long gap is another goroutine's turn.
//
//go:noinline
func work(scene string, milliseconds time.Duration) {
	began := time.Now()
	for left, last := milliseconds*time.Millisecond, began; left > 0; {
		now := time.Now()
		if now.Sub(last) < 5*time.Millisecond {
			left -= now.Sub(last)
		}
		last = now
	}
	took := time.Since(began)
	measuring.Lock()
	measured = append(measured, fmt.Sprintln(scene, int64(took))...)
	measuring.Unlock()
}

func leaf(done chan bool) {
	work("leaf", 10)
	time.Sleep(50 * time.Millisecond)
	work("leaf", 10)
	done <- true
}

func parent(done chan bool) {
	work("parent", 10)
	own := make(chan bool, 1)
	go leaf(own)
	<-own
	work("parent", 10)
	done <- true
}

func orphan(done chan bool) {
	work("orphan", 10)
	done <- true
}

func spawner(done chan bool) {
	work("spawner", 10)
	go orphan(done)
	go orphan(done)
}

func blocker(done chan bool) {
	for left := syscall.NsecToTimespec(80e6); syscall.Nanosleep(&left, &left) != nil; {
	}
	done <- true
}

func hog(done chan bool) {
	work("hog", 60)
	done <- true
}

func forever(never chan bool) {
	<-never
}

func partner(in, out chan bool) {
	for range in {
		out <- true
	}
}

func pairs(rounds int) {
	in, out := make(chan bool), make(chan bool)
	go partner(in, out)
	began := time.Now()
	for i := 0; i < rounds; i++ {
		in <- true
		<-out
	}
	fmt.Println(float64(time.Since(began)) / float64(2*rounds))
}

var garbage []byte

func churner(done chan bool) {
	for i := 0; i < 3; i++ {
		garbage = make([]byte, 64<<10)
		syscall.Getppid()
		runtime.Gosched()
	}
	done <- true
}

// The collector stops and scans these, on several threads.
func collected(count int) {
	runtime.GOMAXPROCS(4)
	done := make(chan bool, count)
	for i := 0; i < count; i++ {
		go churner(done)
	}
	for i := 0; i < count; i++ {
		<-done
	}
	time.Sleep(100 * time.Millisecond)
}

func scenes() {
	done := make(chan bool, 2)
	go forever(nil)
	for _, start := range []func(){
		func() { go parent(done) },
		func() { go parent(done) },
		func() { go spawner(done); <-done },
		func() { go blocker(done) },
		func() { go hog(done) },
	} {
		start()
		<-done
	}
	time.Sleep(20 * time.Millisecond)
	os.WriteFile(os.Getenv("MEASURED"), measured, 0o600)
}

func main() {
	runtime.GOMAXPROCS(1)
	count, _ := strconv.Atoi(os.Args[len(os.Args)-1])
	if os.Getenv("WAIT_FOR_INPUT") != "" {
		fmt.Println("ready")
		bufio.NewReader(os.Stdin).ReadByte()
	}
	switch os.Args[1] {
	case "pairs":
		pairs(count)
	case "collected":
		collected(count)
	case "idle":
		for i := 0; i < count; i++ {
			go forever(nil)
			runtime.Gosched()
		}
	default:
		scenes()
	}
}
