/* What the parts of live_probes share: one process's open calls, zones, frames and coroutines. */
#pragma once

#include "features/coroutines/hooks.h"
#include "pipeline/live_probes.h"

struct open_frame {
	struct call_moment at;
	u32 stack, labels;
};

/* The frames of one name. */
struct frame_series {
	struct open_frame last_mark;
	VEC(struct open_frame) regions; /* at most one for each thread, oldest first */
};

struct traced_process {
	struct live_probes *probes;
	u32 pid;
	struct open_calls calls, zones;
	struct map frame_series;	  /* by name */
	struct hooked_process coroutines; /* zeroed until its first hook */
};

/* What an open call or zone holds, if the run asks for more than its time. */
struct call_notes {
	struct probe_counters counters;
	bool has_counters, has_text, has_value;
	struct buffer text; /* a call's statement, or a zone's text */
	i64 value;
	u64 callee_pc;
	u32 caller; /* string */
};

/* In live_probes.c. */

struct hook_hit hook_hit_of(const struct probe_hit *hit);
/* Whether the process has exited or runs another program, or its PID is now another's. */
bool ends_program(const struct record_header *record);
struct call_notes *notes_of(struct open_call *call);
/* The program's own, and those with the running coroutine. */
u32 own_labels_at(struct live_probes *probes, const struct probe_hit *hit);
u32 labels_at(struct live_probes *probes, const struct probe_hit *hit);
/* Notes the hit's labels and counters. */
void note_beginning(struct live_probes *probes, struct open_call *call,
		    const struct probe_hit *hit);
void deliver_traced(struct live_probes *probes, struct event *event, struct details *details);

/* In live_marks.c. */

void begin_zone(struct traced_process *process, const struct probe_hit *hit);
void take_mark(struct traced_process *process, const struct probe_hit *hit);
void end_frames(struct traced_process *process, enum call_outcome outcome, u64 time);

/* In live_coroutines.c. */

void take_hook(struct traced_process *process, const struct probe_hit *hit);
u32 attributed_labels(struct live_probes *probes, u32 pid, u32 tid, u32 labels);
/* Tells of limits that were passed. */
void account_for_coroutines(struct live_probes *probes, struct traced_process *process, u64 time);
void count_coroutines(struct live_probes *probes, u64 time);
