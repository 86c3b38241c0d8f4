/*
 * When samples fall. One timer would fall in step with a loop or a job of the same period, and
 * only user space can change a timer. So each CPU has three, whose rates are random but add up to
 * a constant, and two of them are drawn again every few samples. Each sample thus weighs the same,
 * however late the next draw comes.
 *
 * A timer that is changed starts over, and loses the part of its period that had passed. The
 * timers run a little fast to make up for that, and once they have, BPF drops the spare samples.
 */
#pragma once

#include "abi/cpu.h"
#include "base/vec.h"

#define TIMERS_PER_CPU 3

struct dither {
	u64 period_ns;	  /* between samples, on average */
	VEC(u64) periods; /* of each timer, CPU by CPU */
	u64 started_at[TIMERS_PER_CPU];
	u32 kept;	/* the timer of each CPU that the last draw left alone */
	u64 spare_from; /* when the losses will have been made up for */
	u64 due;	/* the next draw */
	u64 paused_at;	/* 0 while the timers run */
	unsigned short random[3];
};

/* It begins paused. */
void dither_init(struct dither *dither, u64 period_ns, size_t cpus, u64 now);
void dither_deinit(struct dither *dither);

/* Gives all timers but those numbered `kept` new periods, which must then be set at once. */
void dither_draw(struct dither *dither, u64 now);
/* Sets `due`, after a draw that took so much CPU time. */
void dither_schedule(struct dither *dither, u64 now, u64 cost_ns);

void dither_pause(struct dither *dither, u64 now);
void dither_resume(struct dither *dither, u64 now);

/* On cycles: the period that would have made those samples `wanted_ns` apart. */
u64 correct_period(u64 period, u64 first_period, struct busy_total seen, u64 wanted_ns);
