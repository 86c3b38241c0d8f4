/* The probes for one file: where they go, what BPF reads at each, and what that means. */
#pragma once

#include "binary/signature.h"
#include "model/pattern.h"
#include "model/run.h"
#include "planner/sites.h"

/* How the end of a function's calls is seen. */
enum ending { ENDS_AT_SITES, ENDS_BY_RETURN_PROBE, ENDS_IN_CALLERS };

/* What some probes are there for: a function, or one mark in a program's source. */
struct probe_target {
	char *name;
	u64 address;
	u64 offset;	     /* of that in the file */
	const char *refusal; /* why it has no probes, or NULL */
	enum ending ending;
	u8 entry_cost, exit_cost; /* at worst */
	bool is_part;		  /* see struct named_function */
	u64 resolver;		  /* see struct named_function */
	bool is_also_inlined;	  /* so that some of its calls pass no probe */
	bool is_reentered;	  /* a loop of its own can lead back to its entry site */
	bool has_tail_calls;
	bool needs_return_sites;
	bool is_mark;		    /* it is a single place, which has no end */
	bool is_detached;	    /* for --max-overhead. Only the probes' thread may look */
	struct signature signature; /* empty unless statements are wanted */
};

struct planned_site {
	u64 address;
	u64 offset, semaphore_offset; /* in the file */
	struct probe_site probe;      /* its fetch args count from the plan's first */
	struct probe_target *target;
	VEC(struct probe_target *) sharers; /* others that need it too, such as tail callers */
	u8 feature;			    /* the index of the one whose decoder gets its hits */
	bool is_return;
	bool is_foreign;  /* an exit in a function to which the probe target makes a tail call */
	bool is_optional; /* its decoder can do without it: see site_store_offer_optional() */
	/* These identify its hits to its feature's decoder. */
	const void *owner;
	int hook;
	/* Of a return site. */
	u64 return_address;
	bool is_exclusive;
};

/* What one of a site's fetch args gave. */
struct read_value {
	u64 value;
	struct bytes text; /* its data is NULL if none was read */
	bool is_known, is_cut;
};

/* A zeroed one is empty. */
struct plan {
	const struct plan_type *type;
	VEC(struct probe_target *) targets;
	VEC(struct planned_site) sites;
	VEC(struct fetch_arg) args;
	VEC(u64) words;		 /* tables for BPF: see OPERAND_TABLE */
	struct map locations;	 /* source_frames, resolved while the file was open */
	VEC(char *) notes;	 /* for the user, each to follow the file's name */
	bool has_unseen;	 /* a note says that something asked for cannot be seen */
	double default_overhead; /* the limit while it is attached, if the user has set none */
};

void plan_deinit(struct plan *plan);
/* Takes over all that `more` has, which must not be finished, and leaves that empty. */
void plan_append(struct plan *plan, struct plan *more);
void probe_target_destroy(struct probe_target *target);
struct probe_target *plan_add_target(struct plan *plan, const struct binary *binary,
				     const char *name, u64 address);
/* The result is valid until the next is added. */
struct planned_site *plan_add_site(struct plan *plan, const struct binary *binary,
				   struct probe_target *target, enum probe_role role,
				   struct site site);
/* To the latest site. */
void plan_add_arg(struct plan *plan, struct fetch_arg arg);
/* Returns the index of the first. A run has room for MAX_PROBE_WORDS. */
i32 plan_add_words(struct plan *plan, const u64 *words, size_t count);
/* Copies the strings. */
void plan_add_location(struct plan *plan, u64 key, struct source_frame source);
/* NULL if there is none. */
static inline const struct source_frame *plan_location(const struct plan *plan, u64 key)
{
	return map_get_pointer(&plan->locations, key);
}

#define plan_note(plan, ...) vec_push(&(plan)->notes, xasprintf(__VA_ARGS__))

/* Drops duplicates and the sites of refused targets, and sorts the rest for attaching. */
void plan_finish(struct plan *plan);
