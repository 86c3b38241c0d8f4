/*
 * What the parts of the live pipeline share. live.c takes batches, live_records.c makes events of
 * their records, and live_delivery.c hands those on.
 */
#pragma once

#include "features/waits/decoder.h"
#include "pipeline/gate.h"
#include "pipeline/live.h"
#include "pipeline/live_losses.h"
#include "pipeline/live_memory.h"
#include "pipeline/live_probes.h"
#include "pipeline/order.h"
#include "pipeline/stack_copies.h"

#define INTERRUPTS_PID 0

struct live {
	struct collector *collector;
	struct stream *stream;
	struct gate gate;
	struct filter filter;
	struct batch batch;
	struct order order;
	struct live_tasks tasks;
	struct shared_stacks shared_stacks;
	struct live_waits waits;
	struct live_labels labels;
	struct live_probes probes;
	struct live_losses losses;
	struct live_memory memory;
	struct namer namer;
	struct stack_naming naming;
	struct stack_copies copies;
	cpu_utilizations cpus;
	u64 reached;			 /* the latest time that has been handed on */
	u64 start_time, start_monotonic; /* what the two clocks read at one moment */
	window_visitor *on_window;
	void *window_context;
	u64 rested_until;  /* as far as events have told; 0 outside a rest */
	bool is_suspended; /* in place of a rest */
	u64 forgot_at;
	bool has_passed_cap, has_told_of_overflow;
};

static inline u64 unix_time(const struct live *live, u64 monotonic)
{
	return live->start_time + max_u64(monotonic, live->start_monotonic) - live->start_monotonic;
}

static inline struct event event_for(const struct live *live, const struct record_header *record,
				     enum event_kind kind)
{
	return (struct event){
		.time = unix_time(live, record->time),
		.kind = kind,
		.cpu = record->cpu,
		.pid = record->pid,
		.tid = record->tid,
	};
}

/* Each `context` is the struct live. */
void live_take_record(void *context, const struct record_header *record);
void live_enforce_cap(struct live *live);

/* For an event that has passed the gate. */
void live_pass_on(void *context, const struct event *event);
void live_deliver(struct live *live, const struct event *event);
void live_deliver_note(struct live *live, u32 text);
void live_deliver_own_note(struct live *live, const char *text);
/* For an event whose time is monotonic. */
void live_deliver_timed(void *context, struct event *event);
/* The same, for the record's thread and the coroutine that it is running. */
void live_deliver_for(struct live *live, const struct record_header *record, struct event *event);
/* Accounts for the rest between two windows, if one is under way. */
void live_deliver_rest(struct live *live, u64 until);
