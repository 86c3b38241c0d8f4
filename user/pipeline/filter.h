/* Passes on the events that the user selected, and names only the tasks that have any. */
#pragma once

#include "model/pattern.h"
#include "pipeline/moment.h"
#include "pipeline/stream.h"

struct condition {
	char *key;   /* a label of the program's, or a task's key such as "@pid" */
	char *value; /* "" selects the samples that lack the key */
	bool is_pattern;
};

/*
 * What to read from files. A zeroed one selects all. A sample must meet one condition for each key,
 * and have one of the functions in its stack.
 */
struct selection {
	struct moment from, to;
	VEC(struct condition) conditions;
	pattern_list functions;
	struct buffer label_keys; /* to keep, joined with commas, and with a NUL; empty for all */
	u32 folded_frequency_hz;  /* turns a folded file's counts into times; 0 if unknown */
	u64 max_memory;		  /* for reading them, and making any output; 0 for no limit */
};

/* Copies the key and the value. */
void selection_require(struct selection *selection, const char *key, const char *value,
		       bool is_pattern);
/* The conditions and functions in words, or "" if there are none. The caller frees it. */
char *selection_describe(const struct selection *selection);
/* Whether labels with that key are kept, or selected by. */
bool selection_needs_key(const struct selection *selection, const char *key);
void selection_deinit(struct selection *selection);

static inline bool selection_narrows(const struct selection *selection)
{
	return selection->from.kind || selection->to.kind || selection->conditions.count ||
	       selection->functions.count || selection->label_keys.size;
}

/* Zeroed but for its first two members. It leaves the range of time to the reader. */
struct filter {
	const struct selection *selection;
	struct stream *stream;
	struct tasks tasks;			   /* all of them, selected or not */
	struct map named_processes, named_threads; /* by (source, ID), to the index + 1 */
	struct map context_verdicts;		   /* by (thread, labels) */
	VEC(u8) stack_verdicts;
	struct map function_verdicts; /* by (name, module) */
	struct map kept_labels;	      /* by label set, to that which is left of it + 1 */
	/* By the hash of a thread and labels: the first and last selected start of an object. */
	struct map first_births, last_births;
	u64 samples_seen;
};

void filter_take(struct filter *filter, const struct event *event);
/* Forgets the tasks, which must then be named again. */
void filter_restart(struct filter *filter);
void filter_deinit(struct filter *filter);
