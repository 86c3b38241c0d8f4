/*
 * Pairs the beginnings and the ends of one process's calls, or of its zones.
 *
 * A call is known by its frame address: that of its return address, or of a zone's variable. So an
 * end finds its beginning whatever the thread did in between. The open calls on a thread's or a
 * task's stack form a shadow stack. A call whose end is uncertain is counted, but gets no time.
 */
#pragma once

#include "base/map.h"
#include "base/vec.h"
#include "model/event.h"
#include "pipeline/probe_hit.h"

#define MAX_OPEN_CALLS 1000000

struct call_entry {
	struct probe_moment at;
	u64 return_address;
	const void *function;
	u32 name;
	bool is_end_probed; /* a probe will see its end, however it returns */
	bool is_part, is_reentered, has_tail_calls; /* as in struct probe_target */
	u64 resolver;
	u64 coroutine_sp; /* the stack pointer, if a zone's variable is in a coroutine's frame */
};

struct call_exit {
	struct probe_moment at;
	u64 entered_at;	      /* as BPF remembers it, or 0 */
	const void *function; /* whose own code it is in, or NULL */
	bool is_exclusive;    /* nothing but the end of the latest call in this frame leads here */
};

struct open_call {
	struct call_entry entry;
	u64 children_ns;
	u64 recursive_ns; /* in calls of the same name within it */
	/* Calls in one lane nest. 0 is the thread's own, and the others are the process's. */
	u32 lane;

	/* Filled in by the code that entered it. */
	u32 stack, labels;
	struct call_extras *extras;

	u64 last_entered;
	struct shadow_stack *shadow;
	struct open_call *caller, *callee;
	struct open_call *same_name; /* the nearest caller that has its name */
};

/* The call is gone afterwards. */
typedef void call_visitor(void *context, const struct open_call *call, enum call_outcome outcome,
			  u64 time);

struct free_lane {
	u32 lane;
	u64 since;
};

/* Set the first three, and zero the rest. */
struct open_calls {
	call_visitor *on_end;
	void *context;
	bool frames_are_ordered; /* an inner call's address is always lower, unlike a zone's */
	size_t count;
	struct map by_frame, by_name;
	struct map shadows, threads, user_tasks, parked;
	u32 shadow_serial, lane_count;
	VEC(struct free_lane) free_lanes; /* a queue */
	size_t first_free_lane;
};

/* NULL if it only continues a call that is open. Call open_calls_trim() after filling it in. */
struct open_call *open_calls_enter(struct open_calls *calls, const struct call_entry *entry);
/* Gives up on the call if too many are open. */
void open_calls_trim(struct open_calls *calls, struct open_call *call);
void open_calls_exit(struct open_calls *calls, const struct call_exit *exit);
/* The calls at that frame address and below have been left by an exception, a panic or longjmp. */
void open_calls_unwind(struct open_calls *calls, const struct probe_moment *at);
/* The thread switches to the stack whose pointer was saved as `target`. */
void open_calls_switch(struct open_calls *calls, const struct probe_moment *at, u64 target);

/* NULL if there is none. After tail calls several are in one frame, and this is the latest. */
struct open_call *open_calls_at(const struct open_calls *calls, const struct probe_moment *at);
struct open_call *open_calls_innermost(const struct open_calls *calls, u32 tid);
/* Of an innermost one. */
void open_calls_rename(struct open_calls *calls, struct open_call *call, u32 name);

/* `drops` is as of that time. */
void open_calls_end_thread(struct open_calls *calls, u32 tid, u64 time, u32 drops);
/* Leaves it empty, and with nothing to free. */
void open_calls_end_all(struct open_calls *calls, enum call_outcome outcome, u64 time, u32 drops);
