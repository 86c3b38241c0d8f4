/*
 * The syntax of a Chrome trace: one event on each line, written out in whole lines only, so that a
 * file that is still growing lacks nothing but its closing brackets.
 */
#pragma once

#include "base/json.h"
#include "model/catalog.h"
#include "os/output_file.h"

/* Where an event is shown. These need not be the system's own IDs. */
struct trace_place {
	u32 pid, tid;
};

struct trace_writer {
	struct json json; /* for the members of the event that was begun */
	struct output_file *file;
	char *pending;
	size_t pending_size;
	u64 events;
};

/* The writer must not move afterwards. */
void trace_writer_init(struct trace_writer *writer, struct output_file *file);
void trace_writer_deinit(struct trace_writer *writer);

/* `time` is in ns from the start of the trace. `name` may be NULL. */
void trace_begin_event(struct trace_writer *writer, const char *phase, struct trace_place place,
		       u64 time, const char *name);
/* Every event has these last. */
void trace_begin_arguments(struct trace_writer *writer);
/* Innermost first. */
void trace_stack_argument(struct trace_writer *writer, const struct catalog *catalog, u32 stack);
void trace_end_event(struct trace_writer *writer);

/* Whether so much is waiting that it should be flushed to bound memory. */
bool trace_is_full(const struct trace_writer *writer);
bool trace_flush(struct trace_writer *writer, struct error *error);

/* Ends the events. The members that are written next describe the whole trace. */
void trace_begin_description(struct trace_writer *writer);
bool trace_finish(struct trace_writer *writer, struct error *error);
