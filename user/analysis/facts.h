/*
 * What the summary says of the run as a whole: typed facts for scripts, and remarks for people.
 * Each has slots for the features, which add to them in the order of their table.
 */
#pragma once

#include "analysis/results.h"
#include "model/fields.h"

typedef VEC(struct field) fact_list;

struct feature_facts {
	fact_list totals;
	fact_list details; /* for an object of a feature's own */
	fact_list probes;  /* within the object on the probes, if there is one */
};

struct facts {
	fact_list list;
	struct caption start_time; /* the text of that fact */
};

/* They must not move, and are valid as long as the results are. */
void facts_init(struct facts *facts, const struct results *results);
void facts_deinit(struct facts *facts);
/* The first with that key, which must exist. */
struct field find_fact(const struct facts *facts, const char *key);

#define ADD_FACTS(list, ...)                                      \
	do {                                                      \
		const struct field more_[] = {__VA_ARGS__};       \
		for (size_t i_ = 0; i_ < ARRAY_SIZE(more_); i_++) \
			vec_push(list, more_[i_]);                \
	} while (0)

/* An object of the amounts of incomplete stacks, by why they are. */
void add_stack_ends_fact(fact_list *list, const char *key, const u64 ends[STACK_END_LIMIT]);

/* Whole lines, which are safe in a terminal: a target's text goes through add_remark(). */
struct remarks {
	struct buffer totals;			  /* above a terminal's sections */
	struct buffer stacks, coverage, sampling; /* below them */
	/* In place of those, beside an output that has no room for them. */
	struct buffer brief_sampling, brief_coverage;
	struct buffer page_figures; /* in the page's heading: a title, a tab and a value */
	struct buffer page_total_warnings, page_stack_warnings, page_notes;
	/* These are parts of a line. */
	struct buffer span_counts, other_counts; /* for --check, as ", 5 calls" */
	struct buffer progress;	     /* for the status line of a run without samples or probes */
	struct buffer window_caveat; /* what is unknown if probes are attached only at times */
	bool expects_windows;	     /* so those are nothing to warn of. Only buffers come before */
};

/* Only the features' own. */
void remarks_init(struct remarks *remarks, const struct results *results);
void remarks_deinit(struct remarks *remarks);

struct summary;

/* Appends the lines that go above a terminal's sections, and those that go below them. */
void describe_whole_run(const struct summary *summary, struct buffer *above, struct buffer *below);
/* Only the lines on what is estimated or missing. The caller frees them. */
char *describe_run_briefly(const struct results *results);

/* A line of fixed words, and then any text. Nothing if that is NULL. */
void add_remark(struct buffer *lines, const char *words, const char *text);
/* A line for each reason why some stacks are incomplete. */
void add_stack_ends_remarks(struct buffer *lines, const u64 ends[STACK_END_LIMIT],
			    struct caption (*format)(u64));

static inline struct caption format_total_time(u64 ns)
{
	return ns ? format_duration(ns) : (struct caption){"0 s"};
}
