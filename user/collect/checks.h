/* What profiling needs from this machine. Each failure names its cause and its remedy. */
#pragma once

#include "base/error.h"
#include "os/procfs.h"

enum check_result { WORKS, LIMITED, BROKEN };

/* Takes the findings of `profbpf doctor`. */
struct doctor {
	PRINTF_LIKE(4, 5)
	void (*report)(struct doctor *doctor, enum check_result verdict, const char *topic,
		       const char *format, ...);
	bool found_fault;
};

bool check_privileges(struct error *error);
/* What the capabilities that we lack will cost, in words, or NULL. */
const char *missing_access(void);
bool may_trace_any(void);
bool check_procfs(struct error *error);
bool check_btf(struct error *error);
/* Tries the system call, the ring buffer and each helper. It takes some milliseconds. */
bool check_bpf(struct error *error);
/* `id` may be that of a thread. */
bool check_process(u32 id, struct process_status *status, struct error *error);
