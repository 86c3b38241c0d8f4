// It takes long to build, so only the tests that need it ask for it.
//go:build server

package main

import (
	"fmt"
	"net"
	"net/http"
	"syscall"
	"time"
)

func blockingRoute(http.ResponseWriter, *http.Request) {
	pause := syscall.NsecToTimespec(int64(50 * time.Millisecond))
	for syscall.Nanosleep(&pause, &pause) != nil { // blocks
	}
}

func callBackend(address string) {
	reply, err := http.Get("http://" + address + "/backend") // awaits the backend
	if err == nil {
		reply.Body.Close()
	}
}

func slowRoute(_ http.ResponseWriter, request *http.Request) {
	callBackend(request.Host)
}

func hangingRoute(http.ResponseWriter, *http.Request) {
	<-never // hangs
}

func backend(http.ResponseWriter, *http.Request) {
	time.Sleep(200 * time.Millisecond)
}

func serve(int) {
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	http.HandleFunc("/blocks", blockingRoute)
	http.HandleFunc("/slow", slowRoute)
	http.HandleFunc("/hangs", hangingRoute)
	http.HandleFunc("/backend", backend)
	fmt.Println("ready", listener.Addr().(*net.TCPAddr).Port)
	http.Serve(listener, nil)
}

func init() {
	scenes["serve"] = serve
}
