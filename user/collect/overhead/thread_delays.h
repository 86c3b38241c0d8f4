/*
 * Which thread has lost the most to probes. One that they slow can hold up a whole program, however
 * many others run freely. And one that has to wait for a CPU loses that wait as well.
 */
#pragma once

#include "abi/probe_costs.h"
#include "base/common.h"

/* A zeroed one, given BPF's table, counts from when that was empty. */
struct thread_delays {
	const struct thread_cost *threads;
	struct thread_delay {
		u64 settled_cost;	   /* the thread's, up to where the loss is known */
		double settled_loss;	   /* in this period */
		struct thread_cost judged; /* as it was when `waiting` was worked out */
		double waiting;		   /* for each unit of time on a CPU */
	} slots[THREAD_COST_SLOTS];
};

void thread_delays_begin_period(struct thread_delays *delays);
/* Since then, at the calibrated costs. */
double thread_delays_worst(struct thread_delays *delays);
