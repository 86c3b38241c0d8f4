/*
 * Runs a command under ptrace, with all its threads and forked children, from one stop to the next.
 * Between calls every thread is stopped, and no breakpoint is left in memory. The current thread is
 * the one that caused the last stop.
 *
 * It knows x86-64 alone, and ends the program with a message if anything fails.
 */
#pragma once

#include "snapshot.h"

struct tracee {
	struct snapshot_thread state;
	u32 pid;
	int signal; /* to deliver when it goes on */
	enum stop { RUNNING, STOPPED, AT_BREAKPOINT, AT_SYSTEM_CALL, AT_SIGNAL, STEPPED } stop;
	bool is_held;
};

struct tracer {
	VEC(struct tracee) threads;
	u32 current;
	const char *function; /* that is being waited for */
	u64 breakpoint;	      /* 0 until that function is mapped */
	u8 replaced_byte;
};

/* Stops before the command's first instruction. Its output is thrown away. */
void tracer_init(struct tracer *tracer, char **command);
/* Kills it. */
void tracer_deinit(struct tracer *tracer);

struct tracee *tracer_current(const struct tracer *tracer);

/* These let all threads run, until one is about to enter a function, a system call or a handler. */
void tracer_run_to_function(struct tracer *tracer, const char *name);
void tracer_run_to_system_call(struct tracer *tracer, u64 number);
void tracer_run_to_signal(struct tracer *tracer, int number);
/* The current thread alone runs one instruction. */
void tracer_step(struct tracer *tracer);
u64 tracer_read_word(const struct tracer *tracer, u64 address);
