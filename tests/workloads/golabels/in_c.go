//go:build in_c

package main

// static __thread long rounds[3];
// __attribute__((noinline)) static void spin_in_c(void) {
//	for (volatile long i = 0; i < 1000000; i++) rounds[i % 3]++;
// }
import "C"

func init() {
	scenes["in_c"] = func() {
		under(func() {
			for running() {
				C.spin_in_c()
			}
		}, "job", "c")
	}
}
