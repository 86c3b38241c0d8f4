/* All that the analyses keep from a stream of events. Summaries and exports are made from it. */
#pragma once

#include "analysis/profile.h"
#include "model/catalog.h"
#include "model/run.h"
#include "model/tasks.h"

/* How far the figures can be trusted. */
struct quality {
	u64 stack_ends[STACK_END_LIMIT]; /* samples, by how their unwinding ended */
	u64 unwound_in_bpf;
	u64 late;
	u64 lost[LOSS_CAUSE_LIMIT];
	VEC(u32) notes; /* strings, each once */
};

struct results {
	struct catalog catalog;
	struct run run;
	struct tasks tasks;
	struct profile cpu;
	struct quality quality;
};

void results_init(struct results *results);
void results_deinit(struct results *results);
void results_take(struct results *results, const struct event *event);

u64 results_lost(const struct results *results);
