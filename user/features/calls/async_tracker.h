/*
 * Times one process's calls of async functions. It knows no runtime, and learns of a call in any of
 * three ways: it is the whole of a task; probes see each of its polls; or it is in its task's await
 * chain at a pause. The last is known only to the bounds of a run, unless a probe also sees its
 * state made, or its end.
 *
 * It takes any order of events. A call whose time is uncertain is counted, but gets no time.
 */
#pragma once

#include "base/map.h"
#include "features/calls/hooks.h"

struct async_moment {
	u64 time;
	u32 tid;
	u32 drops; /* if two moments agree on it, nothing was lost between them */
	u32 labels;
};

struct async_function {
	u32 name; /* which identifies it; 0 for none */
	u32 frame;
	enum seen_ends ends;
};

/* A call in a task's chain. */
struct chain_link {
	struct async_function function;
	bool is_handler; /* a framework calls it, and hardly twice within one run of a task */
	u64 instance;
	u64 context;  /* it changes if any caller has moved */
	u64 progress; /* it rises as the call goes on, but for loops */
	u32 line, callers;
};

struct async_chain {
	const struct chain_link *links; /* of the timed functions only */
	size_t count;
	bool is_whole;
};

struct timed_call {
	struct async_function function;
	enum call_outcome outcome;
	u64 began, ended, running_ns;
	u64 excess_ns;	/* by how much it may have been shorter, and have run for less */
	u32 await_line; /* of its longest wait, or 0 */
	u32 tid, labels, callers;
};

/* Set the first two, and zero the rest. */
struct async_tracker {
	void (*on_end)(void *context, const struct timed_call *call);
	void *context;

	struct map tasks, threads;
	struct map calls; /* those whose instance is known */
};

/* With a `function`, the task is a call of that from now on. */
void async_task_create(struct async_tracker *tracker, u64 id, struct async_function function,
		       const struct async_moment *at);
/* The same, if this is its first run. One that `may_set_up` is none if it ends without a chain. */
void async_task_run(struct async_tracker *tracker, u64 id, struct async_function function,
		    bool may_set_up, const struct async_moment *at);
void async_task_pause(struct async_tracker *tracker, u64 id, struct async_chain chain,
		      const struct async_moment *at);
void async_task_end(struct async_tracker *tracker, u64 id, enum call_outcome outcome,
		    const struct async_moment *at);

/* Only a first poll begins a call. */
void async_poll_begin(struct async_tracker *tracker, struct async_function function, u64 instance,
		      bool is_first, const struct async_moment *at);
void async_poll_end(struct async_tracker *tracker, struct async_function function, u64 instance,
		    const struct async_moment *at);

/* A call's state has been made, or may have been. Its function may be none. */
void async_call_make(struct async_tracker *tracker, struct async_function function, u64 instance,
		     const struct async_moment *at);
/* With `has_run`, it is a call even if nothing else was seen of it. */
void async_call_end(struct async_tracker *tracker, struct async_function function, u64 instance,
		    enum call_outcome outcome, bool has_run, const struct async_moment *at);

/* From here on no probe sees the calls of a function with ENDS_SEEN being made, or ending. */
void async_tracker_lose_ends(struct async_tracker *tracker);

/* Leaves it empty, and with nothing to free. */
void async_tracker_end_all(struct async_tracker *tracker, enum call_outcome outcome,
			   const struct async_moment *at);
