/* The sentences that tell the user which runtimes are followed. */
#pragma once

#define CORO_HELP "Time coroutines, goroutines, tasks and fibers, and find the runs that stall"
#define NEEDS_SYMBOLS "C++20 and Nim need their symbols, so do not strip them"
#define FOLLOWED_ON_ANY_MACHINE "Go and asyncio"
#define FOLLOWED "Go, tokio, Python, C++20, Nim, fibers and the marks of profbpf.h"
#define WITH_WAIT_SITES "Go"
