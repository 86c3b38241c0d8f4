/*
 * The tracer is the state of this feature's decoder, and what other features build on to time spans
 * of their own. It pairs beginnings with ends, also across longjmp and switches of stacks, adds the
 * counters that the user asked for, and sums what is too brief to be listed.
 */
#pragma once

#include "features/calls/open_calls.h"
#include "pipeline/decoder.h"

#define MAX_SPAN_TYPES 2
/* A plan of this order shares the calls' plan, and gets the probes on non-local exits. */
#define CALLS_ORDER 20
#define NO_PROBE_REACHED "The target reached none of the probes; give it work, or run longer"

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
	VEC(u32) detached; /* the stacks of the functions whose probes were detached */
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
