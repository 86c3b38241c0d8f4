/* The parts of the reader of asyncio's tasks. */
#pragma once

#include "features/awaits/hooks.h"
#include "runtimes/python/code_objects.h"
#include "runtimes/python/remote.h"

#define READS_FOR_TASK 100000

/* An interpreter's file. Addresses are its own. */
struct python_build {
	struct python_source source;
	const struct python_layout *layout;
	u32 modules; /* in an interpreter */
	u64 none, function_type, method_type, builtin_type;

	struct python_memory *described;
	struct python_codes codes;
	struct map locations; /* by a code's ID */
	struct map reasons;
};

struct python_process {
	u64 listed_at, owner;
	struct map hints;
	struct map without_asyncio; /* by interpreter: a hash of its modules when it had none */

	/* From 3.14 on, tasks are in linked lists. */
	struct {
		u64 node, in_interpreter, in_thread;
	} links;
	address_list places; /* where those have had tasks since they were last walked whole */
	struct map ranks;    /* of those: the later in its list, the higher */
	u64 newest, walk_credit;
};

static inline struct remote remote_of(struct task_reading *reading, u64 budget)
{
	const struct python_build *build = reading->file;
	struct python_process *process = reading->process;

	return (struct remote){reading->memory,	      build->layout,
			       build->source.strings, build->none + reading->bias,
			       &process->hints,	      budget};
}

/* task_lists.c */
void list_python_tasks(struct task_reading *reading, size_t wanted, struct task_list *list);
void name_python_threads(struct task_reading *reading, thread_namer *name, void *context);

/* futures.c. A task is a future too. Either may be asyncio's in C, or its twin in Python. */
struct future {
	u64 address;
	bool is_in_c, is_task, is_pending;
	u64 coroutine, waiter; /* of a task. Without a waiter it is ready */
};

/* Anything else is not pending. */
struct future read_future(struct remote *remote, u64 address);
/* 0 beyond the last. */
u64 callback_at(struct remote *remote, const struct future *future, u64 index);
/* The task that is parked until this future is done, or 0. */
u64 find_awaiter(struct task_reading *reading, struct remote *remote, const struct future *future);

/* The innermost function of a task's chain, whose variables may say whom it waits for. */
struct waiting_frame {
	const char *name;
	u64 code, locals;
};

/* Whether some task has this one as its awaiter. */
bool awaits_tasks(struct task_reading *reading, struct remote *remote, const struct future *task,
		  struct waiting_frame frame);
