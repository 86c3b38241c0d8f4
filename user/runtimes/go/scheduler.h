/* What Go's scheduler keeps about a goroutine, for its probes and for the reader of its memory. */
#pragma once

#include "process/namer.h"

#define OLDEST_SCHEDULER 19
#define NEWEST_SCHEDULER 27

/* The end of a format, and its arguments. */
#define UNKNOWN_RELEASE(release)                                                                   \
	"it was built by Go 1.%u, and this profbpf knows 1.%u to 1.%u", release, OLDEST_SCHEDULER, \
		NEWEST_SCHEDULER

enum status {
	IDLE,
	RUNNABLE,
	RUNNING,
	SYSCALL,
	WAITING,
	DEAD = 6,
	COPYSTACK = 8,
	PREEMPTED,
	LEAKED,
	DEAD_EXTRA
};

/* Offsets in runtime.g. */
struct g_layout {
	i32 saved_bp, status, wait_reason, start_pc, labels;
};

/* NULL if it is not known. */
const struct g_layout *g_layout_of(u32 release);

typedef VEC(char *) wait_reason_list;

/* By their numbers. The caller frees them. */
wait_reason_list go_wait_reasons(const struct elf_file *file);

/* The frame that names a goroutine which began at that address. */
u32 goroutine_location(struct catalog *catalog, const struct address_space *space, u64 start);
/* Whether the runtime leaves such a one out of its count. */
bool is_system_goroutine(const char *function);
/* Without the runtime's own frames at its root. 0 unless it is a goroutine's, and whole. */
u32 goroutine_stack(struct catalog *catalog, const struct binary *program, u32 stack);
/* For a parked one: also without those in which it went to sleep. The innermost address is first.
 */
u32 goroutine_chain(struct namer *namer, const struct address_space *space, const u64 *pcs,
		    size_t count);
