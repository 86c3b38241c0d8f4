/*
 * The tracer is the state of this feature's decoder, and what other features build on to time spans
 * of their own. It pairs beginnings with ends, also across longjmp and switches of stacks, adds the
 * counters that the user asked for, and sums what is too brief to be listed.
 *
 * The second half is for runtimes, whose async functions are timed from the coroutines' hooks.
 */
#pragma once

#include "collect/probes/plan_type.h"
#include "features/calls/open_calls.h"
#include "pipeline/decoder.h"

#define MAX_SPAN_TYPES 2
/* A plan of this order shares the calls' plan, and gets the probes on non-local exits. */
#define CALLS_ORDER 20
#define NO_PROBE_REACHED "The target reached none of the probes; give it work, or run longer"

struct coroutine_hooks;
struct hooked_process;
struct runtime;
struct transition;

struct span_type {
	enum event_kind kind;
	enum detail text_detail;  /* under which the text of its extras is stored */
	bool are_frames;	  /* of the machine's stack, and not variables within those */
	const char *end_function; /* holds the probe at its end, and is not its caller; or NULL */
};

/*
 * Of what --slower-than does not list, or of coroutines' waits. Only calls of much the same
 * duration share a sum, so percentiles come out as they would from the calls themselves.
 */
struct call_sum {
	struct event event;
	u64 total_ns, children_ns, recursive_ns, longest_ns;
	u64 most_exec_ns, wake_delay_ns; /* of runs */
	u64 running_ns, excess_ns;	 /* of async calls */
	bool is_async;
};

struct tracer {
	struct decoder_state base;
	u32 counters; /* enum counter */
	u64 slower_than_ns;
	const struct span_type *types[MAX_SPAN_TYPES];
	size_t type_count, call_type;
	struct map stacks_by_site; /* of functions, each with one frame */
	KEYED_VEC(struct call_sum) sums;
	const struct heap_decoder *heap;
	VEC(u32) detached;   /* the stacks of the functions whose probes were detached */
	struct map unpaused; /* async functions' stacks by their names, until a call has paused */
	u64 summed_since, repeated_at;
	u64 sequence;
	const struct probe_hit *exit; /* the hit that is being handled, or NULL */
};

/* One process's open spans of one type. */
struct spans {
	struct open_calls open;
	const struct span_type *type;
	struct tracer *tracer;
	u32 pid;
};

struct traced_process {
	struct decoder_process base;
	struct spans spans[MAX_SPAN_TYPES];
};

/* The callers of the span that the thread ended then. It is the tracer's state for a thread. */
struct exit_stack {
	u64 time, cfa;
	struct named_stack named;
};

/* What an open span holds, if the run asks for more than its time. */
struct call_extras {
	struct probe_counters counters;
	bool has_counters, has_text, has_value;
	struct buffer text;
	i64 value;
	u64 callee_pc;
	u32 caller; /* string */
};

extern const struct feature calls_feature;

/* In a decoder's `init`. Returns its index in each process's `spans`. */
size_t tracer_add_span_type(struct tracer *tracer, const struct span_type *type);
/* They last as long as any probe decoder's state for that process. */
struct spans *tracer_spans_of(struct tracer *tracer, u32 pid, size_t type);
void traced_process_init(void *state);

/* Where the site's function begins in the process, or 0. */
u64 function_address_of(const struct probe_hit *hit);
/* That function's outermost frame. */
struct frame frame_of_site(struct namer *namer, const struct probe_hit *hit);

struct call_extras *extras_of(struct open_call *call);
/* Saves the hit's labels and counters. */
void tracer_begin(struct tracer *tracer, struct open_call *call, const struct probe_hit *hit);
/* Call it for each hit that may end a span, as BPF takes one stack for all that fire together. */
void tracer_claim_stack(struct tracer *tracer, const struct probe_hit *hit);
/* The last two are as in struct call_exit. */
void tracer_end(struct spans *spans, const struct probe_hit *hit, const void *function,
		bool is_exclusive);
/* For an event that is listed by itself. It is numbered, if the user asked for that. */
void tracer_emit(struct tracer *tracer, struct event *event, struct details *details);

/* The function of that stack is timed no more. */
void tracer_take_off(struct tracer *tracer, u32 stack, u64 time);

void tracer_add_to_sum(struct tracer *tracer, const struct event *call,
		       const struct details *details);
/* Emits each, as of `time`, and leaves nothing to free. */
void tracer_flush_sums(struct tracer *tracer, u64 time);

/*
 * A call as its source would have it: parse(text="a=1", size=3) = 0. What is unknown is a "?".
 * These append. The hit is the call's entry, and then its exit.
 */
void write_call(struct buffer *out, const struct probe_target *target, const struct probe_hit *hit);
void write_results(struct buffer *out, const struct probe_target *target,
		   const struct probe_hit *hit);

static inline u32 stack_of_frame(struct catalog *catalog, struct frame frame)
{
	return catalog_add_stack(catalog, 0, catalog_add_frame(catalog, frame));
}

static inline enum call_outcome outcome_of_end(enum end_cause cause)
{
	return cause == END_UNSEEN ? CALL_UNTIMED : cause == END_PAUSE ? CALL_CUT : CALL_UNFINISHED;
}

/*
 * To have a runtime's async functions timed:
 *   1. Give it coroutine hooks, and then a struct async_hooks.
 *   2. In plan(), pass each function that wants_async() to add_async_function(), and claim_code()
 *      for whatever would be taken for it, such as the function that only starts it.
 *   3. Set `needs_tasks`, or plan hooks of its own that call emit_async_step(), or both.
 */
struct async_planning {
	struct hook_planning hooks; /* the runtime sets the owner */
	const struct file_planning *file;
	const struct runtime *runtime;
	struct map claimed;
	bool has_found;
	bool needs_tasks; /* so the runtime's coroutine hooks are planned too */
};

struct async_hooks {
	void (*plan)(struct async_planning *planning);
	const struct coroutine_hooks *own_hooks; /* which decode what plan() adds; or NULL */
	/*
	 * Of its source files, if its functions are named only as they run. Then plan() adds none,
	 * sets `has_found` for the runtime itself, and must have ENDS_SEEN.
	 */
	const char *source_suffix;
};

/*
 * These serve a runtime in which each call is a coroutine, and not a level within a task. Each of
 * its functions must have a span, whose key is its address and that of its location.
 */
extern const struct async_hooks calls_are_coroutines;

/* What the runtime's own hooks see of a function's calls, wherever those end. */
enum seen_ends { ENDS_UNSEEN, RETURNS_SEEN, ENDS_SEEN };

bool wants_async(const struct async_planning *planning, const char *name);
/* False if each pattern is just the name of a function that has a symbol here. */
bool may_want_more(const struct async_planning *planning);
/* Returns its key for planned_location(). With `is_derived`, its count is a lower bound. */
u64 add_async_function(struct async_planning *planning, struct source_frame definition,
		       enum seen_ends ends, bool is_derived);
/* For another name of one that is added. */
void note_match(struct async_planning *planning, const char *name);
/* For one that is wanted, but cannot be timed. */
void refuse_async(struct async_planning *planning, const char *name, const char *refusal);
/* The function at that address is not traced as an ordinary one. */
void claim_code(struct async_planning *planning, u64 address);
/* The same for all of that name. */
void claim_namesakes(struct async_planning *planning, const char *name);

enum async_step {
	ASYNC_MADE,   /* its state, or perhaps something else at that address */
	ASYNC_STARTS, /* these three are of polls */
	ASYNC_RESUMES,
	ASYNC_SUSPENDS,
	ASYNC_RETURNS,
	ASYNC_FREED,   /* after it has returned, and perhaps long after */
	ASYNC_UNWOUND, /* or is dropped before it has returned */
};

/* `location` is the function's definition, or 0; `instance` is as in struct await_level. */
void emit_async_step(struct hooked_process *process, const struct probe_hit *hit,
		     enum async_step step, u32 location, u64 instance);

/* For the coroutines' decoder, once its engine has taken the transition. */
void async_calls_take(struct hooked_process *process, const struct probe_hit *hit,
		      const struct transition *change);
void async_calls_end(struct hooked_process *process, enum end_cause cause, u64 time);
