/*
 * The targets' files as the planner sees them: each is matched and planned once, for all processes
 * that map it. One thread uses it, but any may call probed_files_hold().
 */
#pragma once

#include "collect/probes/site_store.h"
#include "features/heap/hooks.h"

#define MAX_TRACED_FUNCTIONS 10000

/*
 * In the order in which they are attached, so that a trigger fires before the others at its site.
 */
enum plan_kind {
	PLAN_DETOURS,
	PLAN_TRACES,
	PLAN_COROUTINES,
	PLAN_SAMPLERS, /* of allocations, within the target */
	PLAN_ALLOCATORS,
	PLAN_BYPASS, /* of allocators too, for the calls that go past our library */
	PLAN_TRIGGERS,
	PLAN_KINDS
};

static inline bool stays_between_windows(enum plan_kind kind)
{
	return kind == PLAN_TRIGGERS || kind == PLAN_SAMPLERS;
}

struct probed_file {
	struct mapped_file source; /* with descriptors of its own */
	size_t holders;
	u64 released_at;
	bool is_scanned, is_program, may_load_code, may_move_text;
	struct heap_traits heap;
	struct file_plan {
		bool is_made;
		struct plan draft;
		const struct stored_plan
			*stored; /* which takes over the draft, when first needed */
	} plans[PLAN_KINDS];
	struct map landings; /* by the return address's offset, a stored plan of its own */
};

struct probed_files;

struct probed_files *probed_files_create(const struct probe_request *request,
					 const struct debug_search *search,
					 struct read_limits limits, struct site_store *store,
					 bool may_probe_returns, struct buffer *notes);
/* Also in the programs that the first ones go on to run, even if probes then cost more. */
void probed_files_stay_exact(struct probed_files *files);
void probed_files_destroy(struct probed_files *files);

struct probed_file *probed_files_hold(struct probed_files *files, const struct mapped_file *source);
void probed_files_release(struct probed_files *files, struct probed_file *file);
/* Gives back the memory that planning took, and the files that nothing has held for a while. */
void probed_files_tidy(struct probed_files *files);

/*
 * Do this for all files of a process before planning any. Returns true if the file makes return
 * probes unsafe, and plans that were handed out have some. They are then made anew.
 */
bool probed_files_scan(struct probed_files *files, struct probed_file *file);
/* If this fails, the plan stays empty. */
bool probed_files_plan(struct probed_files *files, struct probed_file *file, enum plan_kind kind,
		       struct error *error);
/* Sets `stored` to NULL if the plan has no sites. */
bool probed_files_store(struct probed_files *files, struct probed_file *file, enum plan_kind kind,
			const struct stored_plan **stored, struct error *error);
/*
 * For the code mapped from that offset. NULL if it needs no landing of its own, or can have none.
 */
const struct stored_plan *probed_files_landing(struct probed_files *files, struct probed_file *file,
					       u64 return_offset, struct subject *callee);

typedef void subject_visitor(void *context, const char *path, const struct subject *subject,
			     enum plan_kind kind);
void probed_files_visit(const struct probed_files *files, subject_visitor *visit, void *context);

enum match_verdict { ALL_MATCH, SOME_LACK, NEEDED_LACK };

/* Whether the patterns have matched so far. If not all have, `why` says so, with near names. */
enum match_verdict probed_files_check(struct probed_files *files, struct error *why);
/* Whether a match may yet turn up, in a library or a program that comes later. */
bool probed_files_may_grow(const struct probed_files *files);
