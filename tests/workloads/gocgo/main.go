// gocgo SECONDS [grow]: Go calls C, which works, and calls back into Go, which works too.
// With "grow", the first callback outgrows the goroutine's stack, which is then moved.
package main

// void work_in_c(void);
import "C"

import (
	"fmt"
	"os"
	"strconv"
	"time"
)

var sink uint64

//go:noinline
func descend(depth int) {
	var room [128]uint64
	if depth > 0 {
		descend(depth - 1)
	}
	room[sink%128] = sink
	sink += room[depth]
}

//export workInGo
func workInGo() {
	if len(os.Args) > 2 {
		descend(40)
	}
	for i := uint64(0); i < 500000; i++ {
		sink = sink*sink + i
	}
}

//go:noinline
func callC() {
	C.work_in_c()
}

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	fmt.Println("ready")
	for start := time.Now(); time.Since(start).Seconds() < seconds; {
		callC()
	}
}
