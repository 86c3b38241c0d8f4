/* By which plans a process's allocations are seen, going by its files, and what none of them sees.
 */
#pragma once

#include "collect/probes/probed_files.h"

/* Zero it, and add each file that the process has mapped. */
struct heap_sight {
	u32 allocators, libraries; /* the last are mappings of ours */
	bool has_sampler, has_own_malloc;
	bool is_loaded;	     /* so far that our library would be there by now */
	bool awaits_library; /* which the loader has yet to map */
	u64 bypassed_since[BYPASS_KINDS];
};

void heap_sight_add(struct heap_sight *sight, const struct probed_file *file, u64 since);
/* For a process whose earlier program had our library. */
void heap_sight_expect_library(struct heap_sight *sight, u32 pid);

/* True of any kind that is not of the heap. */
bool heap_sight_needs(const struct heap_sight *sight, enum plan_kind kind);
/* Since when a file has needed PLAN_BYPASS. 0 if none does, even if the library has asked for it.
 */
u64 heap_sight_bypassed_since(const struct heap_sight *sight);

/*
 * Tells of a loss, if the file hides allocations. Returns false if it is too early to say.
 * `is_mapped` is false for a file that a command is only about to run.
 */
bool heap_sight_judge(const struct heap_sight *sight, const struct probed_file *file, u32 pid,
		      bool is_mapped, struct buffer *records);
