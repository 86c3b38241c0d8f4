// goservice SECONDS: an HTTP service and its clients on loopback. It hashes, allocates, starts
// goroutines and grows their stacks, so that the runtime's own stacks are sampled too.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"sync"
	"time"
)

func mix(value uint64) uint64 {
	value *= value | 1
	return value*value + value>>7
}

//go:noinline
func checksum(value uint64) uint64 {
	for i := 0; i < 20000; i++ {
		value = mix(value)
	}
	return value
}

//go:noinline
func descend(depth int) int {
	var locals [64]int
	locals[depth%64] = depth
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + locals[7]
}

func handle(writer http.ResponseWriter, request *http.Request) {
	depths := make(chan int)
	go func() { depths <- descend(60) }()
	reply := map[string]any{"sum": checksum(uint64(len(request.URL.Path))), "depth": <-depths}
	reply["padding"] = make([]byte, 4096)
	if json.NewEncoder(writer).Encode(reply) != nil {
		os.Exit(1)
	}
}

func request(url string, until time.Time) {
	for time.Now().Before(until) {
		response, err := http.Get(url)
		if err != nil {
			panic(err)
		}
		_, _ = io.Copy(io.Discard, response.Body)
		response.Body.Close()
	}
}

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	until := time.Now().Add(time.Duration(seconds * float64(time.Second)))
	server := httptest.NewServer(http.HandlerFunc(handle))
	var clients sync.WaitGroup

	fmt.Println("ready")
	for i := 0; i < 2; i++ {
		clients.Add(1)
		go func() {
			defer clients.Done()
			request(server.URL, until)
		}()
	}
	clients.Wait()
}
