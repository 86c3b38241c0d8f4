// Goroutines that wait in known places. The first argument picks a scene, and the second its size.
// Each scene prints "ready" and a fact, and goes on for two minutes at most.
package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"sync"
	"time"
)

var (
	scenes   = map[string]func(int){"park": park, "leak": leak, "work": work, "orders": orders}
	never    = make(chan int)
	held     sync.Mutex
	keptOpen *os.File
)

func readReply() {
	time.Sleep(time.Hour) // in read_reply
}

func queryStock() {
	readReply() // in query_stock
}

func handleOrder() {
	queryStock() // in handle_order
}

func takeJob() {
	<-never // on channel
}

func lockLedger() {
	held.Lock() // on lock
}

func listen(pipe *os.File) {
	pipe.Read(make([]byte, 1)) // on IO
}

func joinAll(group *sync.WaitGroup) {
	group.Wait() // on task
}

func descend(depth int) {
	if depth == 0 {
		<-never
	}
	descend(depth - 1)
}

func allParked() bool {
	records := make([]runtime.StackRecord, runtime.NumGoroutine()+8)
	count, _ := runtime.GoroutineProfile(records)
	awake := 0
	for _, record := range records[:count] {
		if runtime.FuncForPC(record.Stack0[0]).Name() != "runtime.gopark" {
			awake++
		}
	}
	return awake <= 1
}

func park(count int) {
	var group sync.WaitGroup
	var pipe *os.File
	pipe, keptOpen, _ = os.Pipe()
	held.Lock()
	group.Add(1)
	for i := 0; i < count; i++ {
		go handleOrder() // spawns orders
	}
	pprof.Do(context.Background(), pprof.Labels("tenant", "north"), func(context.Context) {
		for i := 0; i < 3; i++ {
			go takeJob()
		}
	})
	go lockLedger()
	go lockLedger()
	go listen(pipe)
	go joinAll(&group)
	go descend(3000)
	for !allParked() {
		time.Sleep(time.Millisecond)
	}
	fmt.Println("ready", runtime.NumGoroutine())
}

func leak(perSecond int) {
	fmt.Println("ready")
	for start, made := time.Now(), 0; ; time.Sleep(5 * time.Millisecond) {
		for ; float64(made) < time.Since(start).Seconds()*float64(perSecond); made++ {
			go takeJob() // leaks
		}
	}
}

func main() {
	size, _ := strconv.Atoi(os.Args[2])
	time.AfterFunc(2*time.Minute, func() { os.Exit(0) })
	scenes[os.Args[1]](size)
	select {}
}
