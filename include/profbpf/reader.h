/*
 * Reads profbpf's recordings (.pbpf) as one stream of events in order of time.
 * Build with: pkg-config --cflags --libs profbpf-reader
 *
 * The library owns every structure that it hands out. Later versions add members only at the end,
 * and may add kinds of event, so skip those that you do not know. Strings are valid UTF-8, are
 * never NULL ("" is unknown), and last until the reader is closed. A reader serves one thread at a
 * time. Times are Unix times in nanoseconds. The library aborts if memory runs out.
 */
#ifndef PROFBPF_READER_H
#define PROFBPF_READER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct profbpf_reader;

struct profbpf_run {
	uint64_t start_time;
	uint64_t duration_ns;  /* without the gaps between files; 0 if unknown */
	uint32_t frequency_hz; /* 0 if unknown, or if the files differ */
	bool truncated;	       /* a file was cut short */
	const char *target, *host, *boot_id;
};

enum profbpf_event_kind {
	/* `count` samples in `stack`, with `labels`, that took `value` ns (0 if unknown). */
	PROFBPF_EVENT_CPU_SAMPLE = 1,
	/* From here on, `pid` is named `text`. `labels` tells its container, pod and so on. */
	PROFBPF_EVENT_PROCESS = 2,
	PROFBPF_EVENT_THREAD = 3, /* from here on, `tid` is named `text` */
	PROFBPF_EVENT_EXIT = 4,	  /* the process `pid` has ended */
	/* `value` events were lost, by the cause `text`, such as "ring_full" or "damaged_batch". */
	PROFBPF_EVENT_LOSS = 5,
	PROFBPF_EVENT_NOTE = 6, /* `text` is a remark on the results */
	/* The thread was off the CPU in `stack` for the `value` ns up to now; `text` woke it. */
	PROFBPF_EVENT_WAIT = 7,
	/* The host's CPUs were idle for `value` ns together, in the `count` ns up to now. */
	PROFBPF_EVENT_IDLE = 8,
	/* These five are named by the innermost frame of `stack`. */
	PROFBPF_EVENT_CALL = 9,	  /* it took the `value` ns up to now */
	PROFBPF_EVENT_ZONE = 10,  /* the same */
	PROFBPF_EVENT_FRAME = 11, /* the same */
	PROFBPF_EVENT_MESSAGE = 12,
	PROFBPF_EVENT_PLOT = 13,
	/* Probes cost the target `value` ns in the `count` ns up to now. */
	PROFBPF_EVENT_PROBE_COST = 14,
	PROFBPF_EVENT_GAP = 15, /* nothing was kept of the `count` ns up to now */
	/* In these five, the innermost frame is a coroutine's location, and `text` its runtime. */
	PROFBPF_EVENT_RUN = 16,	      /* as a call; the other frames are its ancestors' locations */
	PROFBPF_EVENT_STALL = 17,     /* one of the longest runs again, under its hottest stack */
	PROFBPF_EVENT_COROUTINE = 18, /* see `life_event`; after a finish, `value` is its age */
	PROFBPF_EVENT_AWAIT = 19,  /* `count` waits took `value` ns, and `text` is their reason */
	PROFBPF_EVENT_CENSUS = 20, /* `value` are alive in the process */
	/* `count` blocks of `value` bytes together; `text` is their type or their pool. */
	PROFBPF_EVENT_ALLOCATION = 21,
	PROFBPF_EVENT_FREE = 22, /* it repeats all that of its block, and the stack and labels */
	PROFBPF_EVENT_HEAP_END = 23, /* the process has exited, with the blocks that it had */
	PROFBPF_EVENT_GC = 24,	     /* it took the `value` ns up to now */
	/* The innermost function of `stack` is timed no more, so its calls are not all there. */
	PROFBPF_EVENT_TAKEN_OFF = 25,
	PROFBPF_EVENT_TASK_TIME = 26,  /* tasks spent `value` ns together in that logical stack */
	PROFBPF_EVENT_TASK_STATE = 27, /* in a dump, `count` tasks are in that await chain */
	PROFBPF_EVENT_THREAD_STATE = 28,
};

enum profbpf_call_outcome {
	PROFBPF_CALL_RETURNED = 0,
	PROFBPF_CALL_UNWOUND = 1,    /* by an exception, a panic or longjmp */
	PROFBPF_CALL_UNFINISHED = 2, /* when its thread or the run ended */
	PROFBPF_CALL_UNTIMED = 3,    /* its end was not seen */
	PROFBPF_CALL_CUT = 4,	     /* unfinished when a window of --max-overhead ended */
};

enum profbpf_wait_kind {
	PROFBPF_WAIT_BLOCKED = 0,
	PROFBPF_WAIT_RUN_QUEUE = 1,
	PROFBPF_WAIT_THROTTLED = 2,
};

struct profbpf_event {
	uint64_t time;
	uint64_t value;
	uint64_t count;
	uint32_t kind; /* an enum profbpf_event_kind */
	uint32_t file; /* the index of its path, or of the first of a daemon's run; each has its own
			  PIDs */
	uint32_t cpu, pid, tid;
	uint32_t stack, labels; /* equal for equal ones; 0 for none */
	bool stack_is_complete;
	const char *text;
	uint32_t wait_kind;    /* an enum profbpf_wait_kind */
	bool wait_goes_on;     /* a long wait comes in parts, and this is not the last */
	bool wait_is_scaled;   /* it stands for `count` short waits, which took `value` together */
	uint32_t call_outcome; /* an enum profbpf_call_outcome */
	bool call_is_sum;      /* it stands for `count` fast calls, which took `value` together */
	uint64_t self_ns;
	uint64_t recursive_ns; /* in calls of its own name, which have their own events */
	double plot_value;
	/* Created, adopted, stillborn, completed, failed, cancelled or NULL. */
	const char *life_event;
	uint64_t address, age_ns; /* of a block */
	/* These have the values that `profbpf report --dump` shows, or are NULL. */
	const char *space, *method, *free_cause;
	bool gc_is_pause;
	bool gap_is_rest; /* between two windows of the daemon, which stand for it too */
	/* Another thread that has a part in the event, and that one's stack; each 0 for none. */
	uint32_t peer_tid, peer_stack;
};

struct profbpf_frame {
	const char *function, *module, *build_id, *file;
	uint64_t address; /* as the module's file has it; 0 if unknown */
	uint32_t line;	  /* 0 if unknown */
	uint32_t caller;  /* the stack of the frames outside this one */
	bool is_kernel, is_inlined;
};

struct profbpf_label {
	const char *key, *value;
};

/* NULL on failure, with a sentence in `error`, which may itself be NULL. */
struct profbpf_reader *profbpf_reader_open(const char *const *paths, size_t path_count, char *error,
					   size_t error_size);
/* Accepts NULL. */
void profbpf_reader_close(struct profbpf_reader *reader);

const struct profbpf_run *profbpf_reader_run(const struct profbpf_reader *reader);

/* Valid until the next call. NULL at the end, or on failure. Damage is no failure, but a loss. */
const struct profbpf_event *profbpf_reader_next(struct profbpf_reader *reader);
/*
 * What else the last event tells, by the name of its column in --stream, such as "cpu_user",
 * "value", "text" or "statement". False or NULL if it has none. The text lasts until the next call.
 */
bool profbpf_reader_number(struct profbpf_reader *reader, const char *name, int64_t *number);
const char *profbpf_reader_text(struct profbpf_reader *reader, const char *name);
/* Why the events ended early, or NULL if they did not. */
const char *profbpf_reader_error(const struct profbpf_reader *reader);

/* Starts over, from `from` to before `to`. Earlier names and notes still come first. */
void profbpf_reader_seek(struct profbpf_reader *reader, uint64_t from, uint64_t to);
/* From 0 to 1. */
double profbpf_reader_progress(const struct profbpf_reader *reader);

/* A stack's innermost frame, or NULL if it has none. Valid until the next call of this function. */
const struct profbpf_frame *profbpf_reader_frame(struct profbpf_reader *reader, uint32_t stack);
/* One label of a set, or NULL past the last. Valid until the next call of this function. */
const struct profbpf_label *profbpf_reader_label(struct profbpf_reader *reader, uint32_t labels,
						 size_t index);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
