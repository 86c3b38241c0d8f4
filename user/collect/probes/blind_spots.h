/* Tells what a file's probes will miss in a process, so that no count passes for whole. */
#pragma once

#include "collect/probes/site_store.h"

/* One mapping of the file. */
struct probed_range {
	u32 pid;
	u64 offset, size;
	bool is_copy; /* see struct mapping_record */
};

void report_blind_spots(struct buffer *records, const struct stored_plan *plan,
			struct probed_range range);
