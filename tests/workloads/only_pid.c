/* Preloaded into bpftrace, whose uprobes ignore -p in 0.17, it scopes each to $ONLY_PID. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

typedef int attaching(int program, int type, const char *name, const char *path, uint64_t offset,
		      int pid, uint32_t semaphore);
attaching bpf_attach_uprobe;

int bpf_attach_uprobe(int program, int type, const char *name, const char *path, uint64_t offset,
		      int pid, uint32_t semaphore)
{
	const char *only = getenv("ONLY_PID");

	if (!only)
		abort();
	return ((attaching *)dlsym(RTLD_NEXT, __func__))(
		program, type, name, path, offset, pid > 0 ? pid : (int)strtol(only, NULL, 10),
		semaphore);
}
