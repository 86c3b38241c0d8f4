// As digest.c, with goroutines whose stacks move, and with garbage.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
)

var kept [4][]uint64

//go:noinline
func stir(sum uint64, depth int) uint64 {
	if depth == 0 {
		return sum
	}
	return stir(sum+1, depth-1)*0x100000001b3 ^ sum
}

func work(id int, sums chan<- uint64) {
	sum := stir(uint64(id), 300)
	for i := 0; i < 300; i++ {
		kept[id] = make([]uint64, 1+sum%500)
		kept[id][0] = stir(sum, 2)
		sum = kept[id][0] + kept[id][len(kept[id])-1]
		runtime.Gosched()
	}
	sums <- sum
}

func main() {
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		sums := make(chan uint64)
		for id := range kept {
			go work(id, sums)
		}
		fmt.Println(<-sums + <-sums + <-sums + <-sums)
	}
}
