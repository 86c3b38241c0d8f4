/*
 * How events are written out one by one: by --dump, by --stream and into SQLite.
 *
 * To have a feature's events written:
 *   1. In its fields.c, give each kind of event a struct event_fields.
 *   2. If they do not fit SQLite's table `events`, define a table there too, and any views.
 *   3. Name both lists in its struct feature, and describe the keys in docs/.
 */
#pragma once

#include "model/event.h"
#include "model/fields.h"

/* It appends to the list. A `row` or a `line` has the same keys for all events of a run. */
typedef void field_lister(struct fields *fields, const struct event *event);

/* A list of them ends with a zeroed one. A kind that has none gets only add_event_row(). */
struct event_fields {
	u16 kind;
	field_lister *dump;    /* beside the kind, time, PID and TID */
	field_lister *row;     /* by column */
	const char *table;     /* of that row; NULL for `events` */
	field_lister *line;    /* of --stream, or NULL; all kinds give the same keys */
	field_lister *details; /* for a cell of the summary, or NULL */
};

/* A list of them ends with a zeroed one. */
struct sql_definition {
	unsigned position; /* in the schema. A new one takes the next, and raises the limit */
	const char *statement;
	const char *stacks;  /* a query for the stacks in its table, which `stack_frames` unfolds */
	const char *section; /* that fills the table of the same name, by the keys of its columns */
};

#define STACK_FRAMES_POSITION 7
#define MAX_SQL_POSITION 8

/* Never NULL. */
const struct event_fields *event_fields_of(u16 kind);

/* The columns time_ns, kind, pid, tid and detail of the table `events`. */
void add_event_row(struct fields *fields, const struct event *event);
/* For time in a stack: `detail` is how far the stack reaches, and it adds stack_id and count. */
void add_sample_row(struct fields *fields, const struct event *sample);

/* --dump then adds its count, labels and stack; SQLite adds its thread_id and label_set_id. */
static inline bool is_written_with_stack(const struct event *event)
{
	return event_has_thread(event) && event_is(event, HAS_CALL_STACK | IS_NAMED);
}

/* An imported sum has no moment or CPU of its own. */
static inline bool is_imported_sum(const struct run *run, const struct event *sample)
{
	return run->lacks_timeline && sample_stack_end(sample) == STACK_END_UNKNOWN;
}

/* That of the innermost frame. */
static inline struct field name_field(const struct fields *fields, const struct event *event)
{
	return string_field(fields, "name",
			    innermost_frame_of(fields->catalog, event->stack)->name);
}
