/*
 * What the summary says of the run as a whole: typed facts for scripts, and remarks for people.
 *
 * Both come in groups, which are shown in the order of their enum. Within a group the features
 * follow their table, and the core adds its own before and after theirs.
 */
#pragma once

#include "analysis/results.h"
#include "analysis/table.h"

enum fact_type {
	FACT_NUMBER,
	FACT_REAL,
	FACT_FLAG,
	FACT_TEXT,
	/* The facts that follow one of these are its members, up to the matching end. */
	FACT_OBJECT,
	FACT_OBJECT_END,
	FACT_LIST,
	FACT_LIST_END,
};

struct fact {
	const char *key; /* public, as a column's is. NULL within a list, and for an end */
	enum fact_type type;
	union cell value; /* which may be unknown, as in a table */
};

typedef VEC(struct fact) fact_list;

enum fact_group {
	FACTS_OF_SAMPLES,
	FACTS_OF_TOTALS,
	FACTS_OF_DETAILS, /* the place for an object of a feature's own */
	FACTS_OF_QUALITY,
	FACTS_OF_LOSSES,
	FACT_GROUP_LIMIT,
};

struct facts {
	fact_list groups[FACT_GROUP_LIMIT];
	struct label start_time; /* the text of that fact */
};

/* They must not move, and are valid as long as the results are. */
void facts_init(struct facts *facts, const struct results *results);
void facts_deinit(struct facts *facts);
/* The first with that key, which must exist. */
const struct fact *find_fact(const struct facts *facts, const char *key);

void add_fact(fact_list *list, const char *key, enum fact_type type, union cell value);
void add_number_fact(fact_list *list, const char *key, u64 number);
void add_flag_fact(fact_list *list, const char *key, bool flag);
void add_text_fact(fact_list *list, const char *key, const char *text);
/* An object of the amounts of incomplete stacks, by why they are. */
void add_stack_ends_fact(fact_list *list, const char *key, const u64 ends[STACK_END_LIMIT]);

/* Begins or ends an object or a list. */
static inline void add_bracket(fact_list *list, const char *key, enum fact_type type)
{
	add_fact(list, key, type, (union cell){0});
}

enum remark_group {
	REMARKS_ON_TOTALS, /* above the sections; the next four are below them */
	REMARKS_ON_STACKS,
	REMARKS_ON_COVERAGE,
	REMARKS_ON_SAMPLING,
	REMARKS_OF_ADVICE,
	/* In place of all those, beside an output that has no room for them. */
	BRIEFLY_ON_SAMPLING,
	BRIEFLY_ON_COVERAGE,
	REMARK_GROUP_LIMIT,
};

/* Whole lines, which are safe in a terminal: a target's text goes through add_remark(). */
struct remarks {
	struct buffer groups[REMARK_GROUP_LIMIT];
};

struct summary;

/* Appends the lines that go above a terminal's sections, and those that go below them. */
void describe_whole_run(const struct summary *summary, struct buffer *above, struct buffer *below);
/* Only the lines on what is estimated or missing. The caller frees them. */
char *describe_run_briefly(const struct results *results);

/* A line of fixed words, and then any text. Nothing if that is NULL. */
void add_remark(struct buffer *lines, const char *words, const char *text);
/* A line for each reason why some stacks are incomplete. */
void add_stack_ends_remarks(struct buffer *lines, const u64 ends[STACK_END_LIMIT],
			    struct label (*format)(u64));

static inline struct label format_total_time(u64 ns)
{
	return ns ? format_duration(ns) : (struct label){"0 s"};
}
