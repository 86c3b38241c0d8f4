/*
 * The targets' files as the planner sees them: each is matched and planned once, for all processes
 * that map it. One thread uses it, but any may call probed_files_hold().
 */
#pragma once

#include "collect/probes/plan_type.h"
#include "collect/probes/site_store.h"

struct file_plan {
	const struct plan_type *type;
	bool is_made;
	struct plan pending;
	const struct stored_plan *stored; /* which takes over the pending one, when first needed */
};

struct probed_file {
	struct mapped_file source; /* with descriptors of its own */
	size_t holders;
	u64 released_at;
	bool is_scanned, is_program, may_move_text;
	struct map return_sites; /* by the return address's offset, a stored plan of its own */
	struct map states;	 /* the features' own */
	/* As the run's uses. Of those that share a plan, the first has it. */
	VEC(struct file_plan) plans;
};

/* The file's plan of that order, wherever it is kept by now. It is empty if there is none. */
const struct plan *probed_file_plan(const struct probed_file *file, int order);

struct probed_files;

struct probed_files *probed_files_create(const struct collector_options *options,
					 const struct probe_needs *needs, struct site_store *store,
					 bool may_probe_returns, struct buffer *notes);
void probed_files_destroy(struct probed_files *files);

struct probed_file *probed_files_hold(struct probed_files *files, const struct mapped_file *source);
void probed_files_release(struct probed_files *files, struct probed_file *file);
/* Gives back the memory that planning took, and the files that nothing has held for a while. */
void probed_files_prune(struct probed_files *files);

/*
 * Do this for all files of a process before planning any. Returns true if the file makes return
 * probes unsafe, and plans that were handed out have some. They are then made anew.
 */
bool probed_files_scan(struct probed_files *files, struct probed_file *file);
/* `index` is that of a use. */
bool probed_files_plan(struct probed_files *files, struct probed_file *file, size_t index,
		       struct error *error);
/* Sets `stored` to NULL if the plan has no sites. */
bool probed_files_store(struct probed_files *files, struct probed_file *file, size_t index,
			const struct stored_plan **stored, struct error *error);
/* For the code at that offset. NULL if it needs no return site of its own, or can have none. */
const struct stored_plan *probed_files_return_site(struct probed_files *files,
						   struct probed_file *file, u64 return_offset,
						   struct probe_target *callee);

typedef void target_visitor(void *context, const char *path, const struct probe_target *target);
void probed_files_visit(const struct probed_files *files, target_visitor *visit, void *context);

enum match_verdict { ALL_MATCH, SOME_MISSING, REQUIRED_MISSING };

/*
 * Whether the patterns have matched so far. If not all have, `why` says so, with near names. Until
 * all hits are decoded it `is_early`, and those that are awaited count as matched.
 */
enum match_verdict probed_files_check(struct probed_files *files, bool is_early, struct error *why);
/* Whether a match may yet turn up, in a library or a program that comes later. */
bool probed_files_may_grow(const struct probed_files *files);
