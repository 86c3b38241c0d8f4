/*
 * A task reader finds a runtime's tasks in a process's memory, and reads where each is parked. It
 * uses no probe, and the target runs on meanwhile, so whatever it reads may be torn, cyclic or
 * hostile. It bounds every walk, and never guesses a name. The caller reads each task twice, and
 * believes it only if both times agree.
 *
 * All calls are made on the pipeline's thread.
 *
 * To add one:
 *   1. Give the runtime a struct task_reader, with `recognizes`, `open`, `list` and `read`.
 *   2. Add `running_stack`, or the time for which its tasks run is missing from task_wall.
 *   3. Add a workload to tests/harness/awaits.py, which has it tested and fuzzed.
 */
#pragma once

#include "binary/pointers.h"
#include "features/awaits/events.h"
#include "os/page_cache.h"
#include "process/namer.h"

#define MAX_TASKS 10000000 /* in a process */
#define MAX_CHAIN_DEPTH 512

/* What a task can wait on. A reason is one of these, and then the runtime's own word for it. */
enum awaited {
	AWAITS_OTHER, /* the runtime's word stands alone */
	AWAITS_TIMER,
	AWAITS_SOCKET,
	AWAITS_CHANNEL, /* or a queue */
	AWAITS_LOCK,	/* or a semaphore */
	AWAITS_EVENT,	/* or a condition */
	AWAITS_TASK,
	AWAITS_THREAD, /* work that it has handed to a pool */
	AWAITS_TURN,   /* nothing: it is ready to run */
};

/* A string such as "timer (sleep)". `word` may be NULL. */
u32 add_reason(struct catalog *catalog, enum awaited awaited, const char *word);

enum task_state {
	TASK_UNREAD, /* its memory cannot be read, or makes no sense */
	TASK_ABSENT, /* it has finished, or is one of the runtime's own */
	TASK_PARKED, /* or ready */
	TASK_RUNNING /* it holds a thread, even if that is blocked. It needs no chain */
};

/* IDs are the catalog's, and 0 is unknown. It is compared as bytes, so it has no padding. */
struct task_view {
	u32 state;    /* enum task_state */
	u32 location; /* the frame that names it: the same as its runtime's coroutine hooks give */
	/*
	 * A stack, with the line of each await. Where it waits for several things at once, each
	 * further branch follows BRANCH_MARK, and begins with the frame at which it forks.
	 */
	u32 chain;
	u32 reason;  /* of the first branch */
	u32 spawner; /* a frame: where it was spawned */
	u32 labels;
	/*
	 * The task that is parked until this one ends, alone or with others; or 0. That one has
	 * `awaits_tasks`, and in task_wall gives way to those that hang under its chain.
	 */
	u64 awaiter;
	u64 awaits_tasks;
};

struct label_record;
struct label_text;

/* One process, as one reader sees it. */
struct task_reading {
	u32 pid;
	struct page_cache *memory;
	struct namer *namer;
	const struct address_space *space;
	struct binary *binary; /* that was recognized. It is loaded, but may be unloaded later */
	u64 bias;	       /* added to its addresses, for those in the process */
	void *file;	       /* the reader's state for that binary, which processes share */
	void *process;	       /* and for this process. Both begin zeroed */
};

/* Of a target's text, within the limits on distinct labels. */
u32 add_task_labels(struct task_reading *reading, const struct label_text *labels, size_t count);
/* The same, of what the code in abi/labels/ has copied. */
u32 decode_task_labels(struct task_reading *reading, struct label_record *record);

struct task_list {
	address_list ids; /* the same as the coroutine hooks give, and not 0 */
	/* If those are only a random part: the inverse of each one's chance. It begins as 1. */
	double scale;
	u64 unread; /* tasks, or whole lists of unknown length, that could not be reached */
};

/* For tasks in an array of `count`: lists indexes in it, all or a random part, and sets the scale.
 */
void thin_out(struct task_reading *reading, u64 count, size_t wanted, struct task_list *list);

typedef void thread_namer(void *context, u32 tid, const char *name);

struct task_reader {
	const char *name; /* that of its coroutine hooks */
	size_t file_size, process_size;

	/* It sees every mapped file once, so it must be quick. */
	bool (*recognizes)(const struct elf_file *file);
	/*
	 * Fills in the file's state, which must not point into the binary. If it returns false, the
	 * error says which version is refused. If it returns true with an error, that is a note on
	 * what will be missing. Either follows the file's name.
	 */
	bool (*open)(void *file, struct binary *binary, struct error *error);

	/* All tasks; or, if that is cheaper, a random part of about `wanted` or more. */
	void (*list)(struct task_reading *reading, size_t wanted, struct task_list *list);
	/* The view begins zeroed. The task may have been freed since it was listed. */
	void (*read)(struct task_reading *reading, u64 id, struct task_view *view);

	/* The rest may be NULL. */

	/*
	 * From a thread's stack, that of the task which it runs: without the scheduler's frames,
	 * and beginning with frames of the same names as that task's chain has. 0 if it runs none.
	 * The result is remembered for each stack.
	 */
	u32 (*running_stack)(struct task_reading *reading, u32 stack);
	/* The name of the coroutine hooks that follow that task, where those are not its own. */
	const char *(*other_runtime_of)(u64 id);
	/* For the threads that have a name in the runtime. IDs are of our own PID namespace. */
	void (*name_threads)(struct task_reading *reading, thread_namer *name, void *context);
	/* The catalog has been emptied, so the IDs that either state holds are void. */
	void (*forget_ids)(struct task_reading *reading);
	void (*deinit_file)(void *file);
	void (*deinit_process)(void *process);
};
