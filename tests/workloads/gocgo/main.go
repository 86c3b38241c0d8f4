// gocgo SECONDS: Go calls C, which works, and calls back into Go, which works too.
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

//export workInGo
func workInGo() {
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
