/*
 * What the parts of the live pipeline share. live.c takes batches, live_records.c routes their
 * records, live_memory.c keeps to the memory cap, and live_delivery.c hands the events on.
 */
#pragma once

#include "pipeline/decoder.h"
#include "pipeline/gate.h"
#include "pipeline/live.h"
#include "pipeline/order.h"

typedef VEC(struct decoder_state *) decoder_list;

struct live_memory {
	u64 cap;	    /* 0 for none */
	bool makes_outputs; /* at any time, and not only after the last batch */
	u64 at_start;
	u64 shared; /* what results and decoders may take together */
	u64 excess; /* by which the last check found too much in use, after unloading */
	u64 checked_at, collected_at;
	u64 checked_size;	  /* of results and decoders */
	u64 loads, trimmed_loads; /* the binary set's, at those two times */
	u64 passed_at;		  /* since when each check has found the cap passed, or 0 */
};

struct live {
	struct pipeline pipeline;
	struct collector *collector;
	struct stream *stream;

	/* These are filled once, so that no record or event needs a search. */
	struct {
		record_taker *take;
		void *state;
	} routes[UINT8_MAX + 1];
	struct decoder_state *states[MAX_FEATURES + 1]; /* by feature_index(); the last is NULL */
	decoder_list decoders, annotators;		/* those that have work in this run */
	struct decoder_state *label_reader;		/* or NULL */

	struct gate gate;
	struct filter filter;
	struct batch batch;
	struct order order;
	/* What cannot be seen for as long as its process lives: notes, by (PID, cause). */
	struct map unseen;
	struct live_memory memory;
	struct stack_naming naming;
	struct stack_copies copies;
	struct buffer payload;		 /* of the event that is being emitted */
	u64 reached;			 /* the latest time that has been handed on */
	u64 start_time, start_monotonic; /* what the two clocks read at one moment */
	window_visitor *on_window;
	void *window_context;
	u64 idle_until;	   /* how far events cover the idle interval under way; 0 outside one */
	u64 resumed_at;	   /* when the last one ended */
	bool is_suspended; /* that interval is a stop by job control */
	u64 forgot_at;
	bool has_passed_cap, has_reported_overflow;
	bool is_closing; /* so events are dropped */
};

static inline struct live *live_of(const struct pipeline *pipeline)
{
	return container_of(pipeline, struct live, pipeline);
}

static inline u64 unix_time(const struct live *live, u64 monotonic)
{
	return live->start_time + max_u64(monotonic, live->start_monotonic) - live->start_monotonic;
}

/* In live.c. */

void live_flush(struct live *live, enum flush_cause cause, u64 time);

/* In live_memory.c. */

void live_memory_start(struct live *live);   /* once all is set up */
void live_enforce_cap(struct live *live);    /* between stacks */
void live_memory_collect(struct live *live); /* after each batch */
void live_memory_finish(struct live *live);  /* after the last, to make room for the outputs */

/* In live_records.c. */

/* Each route's `take` gets `state`. No kind may have two routes. */
void live_add_routes(struct live *live, const struct record_route *routes, void *state);
/* The core's own. Their state is the struct live. */
extern const struct record_route core_routes[];
/* `context` is the struct live. */
void live_take_record(void *context, const struct record_header *record);
/* No more hits will be seen of what the processes have begun. */
void live_probes_end(struct live *live, enum end_cause cause, u64 time);

/* In live_delivery.c. Times in events are Unix times here. */

/* For an event that has passed the gate. `context` is the struct live. */
void live_pass_on(void *context, const struct event *event);
void live_deliver(struct live *live, const struct event *event);
/* Unless it is empty. The time is monotonic. */
void live_deliver_note(struct live *live, const char *text, u64 time);
process_visitor live_deliver_exit;
/* Accounts for the idle interval between two windows, if one is under way. */
void live_deliver_idle_interval(struct live *live, u64 until);
