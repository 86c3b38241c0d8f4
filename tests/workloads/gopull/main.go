// Pulls three iterators: two to their ends, and one that is stopped early.
package main

import "iter"

func evens(yield func(int) bool) {
	for i := 0; i < 10 && yield(i); i += 2 {
	}
}

func words(yield func(string) bool) {
	for yield("more") {
	}
}

func squares(yield func(int, int) bool) {
	for i := 0; i < 3 && yield(i, i*i); i++ {
	}
}

func main() {
	for range 3 {
		next, _ := iter.Pull(evens)
		for _, ok := next(); ok; _, ok = next() {
		}
	}
	for range 2 {
		next, stop := iter.Pull(words)
		next()
		stop()
	}
	next, _ := iter.Pull2(squares)
	for _, _, ok := next(); ok; _, _, ok = next() {
	}
}
