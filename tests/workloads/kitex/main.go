// kitex SECONDS: a Kitex server on loopback, with its profiler's tags, and its own clients.
// It prints what Kitex's profiler, which uses Go's, found for the same time.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/cloudwego/kitex/client"
	"github.com/cloudwego/kitex/client/genericclient"
	"github.com/cloudwego/kitex/pkg/generic"
	"github.com/cloudwego/kitex/pkg/klog"
	"github.com/cloudwego/kitex/pkg/profiler"
	"github.com/cloudwego/kitex/pkg/remote"
	"github.com/cloudwego/kitex/server"
	"github.com/cloudwego/kitex/server/genericserver"
)

const idl = `service Shop { string Search(1: string q) string Cart(1: string q) string Login(1: string q) }`

var (
	weights = map[string]int{"Search": 5, "Cart": 3, "Login": 2}
	sink    uint64
)

type shop struct{}

func (shop) GenericCall(_ context.Context, method string, request interface{}) (interface{}, error) {
	value := uint64(3)
	for rounds := weights[method] * 300000; rounds > 0; rounds-- {
		value = value*value*value + 1
	}
	sink = value
	return request, nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func codec() generic.Generic {
	return must(generic.MapThriftGeneric(must(generic.NewThriftContentProvider(idl, nil))))
}

var began = time.Now()

func report(profiles []*profiler.TagsProfile) error {
	// Kitex resets a timer that may have fired, so its first window can end at once.
	if time.Since(began) < time.Second {
		return nil
	}
	times := map[string]int64{}
	for _, profile := range profiles {
		times[profile.Key] = profile.Value
	}
	fmt.Println(string(must(json.Marshal(times))))
	os.Exit(0)
	return nil
}

func byMethod(ctx context.Context, message remote.Message) (context.Context, []string) {
	return ctx, []string{"method", message.RPCInfo().Invocation().MethodName()}
}

func main() {
	klog.SetLevel(klog.LevelError)
	window := time.Duration(must(strconv.Atoi(os.Args[1]))) * time.Second
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go genericserver.NewServer(&shop{}, codec(), server.WithListener(listener),
		server.WithProfiler(profiler.NewProfiler(report, 0, window)),
		server.WithProfilerMessageTagging(byMethod)).Run()

	caller := must(genericclient.NewClient("shop", codec(), client.WithHostPorts(listener.Addr().String())))
	for {
		for method := range weights {
			must(caller.GenericCall(context.Background(), method, "query"))
		}
	}
}
