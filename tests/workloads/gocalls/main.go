// gocalls N: N goroutines whose stacks grow and move, and which sleep, panic and exit within calls.
package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

var sum int64

//go:noinline
func descend(depth int) int {
	var padding [64]int
	padding[depth%64] = depth
	if depth == 0 {
		time.Sleep(20 * time.Millisecond)
		return 0
	}
	return descend(depth-1) + padding[depth%64]
}

//go:noinline
func leaf(value int) int {
	return value*3 + 1
}

//go:noinline
func validate(name string, number int) (int, bool) {
	if number%2 == 1 {
		panic(name)
	}
	return number + len(name), true
}

//go:noinline
func handle(number int) (result int) {
	defer func() {
		if recover() != nil {
			result = -1
		}
	}()
	result, _ = validate("order", number)
	return result
}

//go:noinline
func quit() {
	runtime.Goexit()
}

//go:noinline
func serve(number int) {
	atomic.AddInt64(&sum, int64(descend(199)+leaf(number)+handle(number)))
	time.Sleep(30 * time.Millisecond)
}

// It is inlined in main, and called through the variable too.
func doubled(value int) int {
	return value * 2
}

var indirectly = doubled

func main() {
	count, _ := strconv.Atoi(os.Args[1])
	sum += int64(doubled(count) - indirectly(count+1))
	var group sync.WaitGroup
	for i := 0; i < count; i++ {
		group.Add(1)
		go func(number int) {
			defer group.Done()
			serve(number)
			quit()
		}(i)
	}
	runtime.GC()
	group.Wait()
	fmt.Println(sum)
}
