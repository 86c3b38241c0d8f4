/* One binary for each file, and the limits on reading them. One thread uses it. */
#pragma once

#include "base/map.h"
#include "binary/debug_file.h"
#include "os/mapped_file.h"

/* Of one file, in bytes. 0 is no limit. */
struct read_limits {
	u64 dwarf_bytes;
	/* These hold for the files that someone other than the host's root may have written. */
	u64 bytes;
	bool skips_dwarf; /* which libdw parses, beyond our control */
};

/* A zeroed one, given a `search`, is empty. */
struct binary_set {
	const struct debug_search *search;
	struct read_limits limits;
	bool reads_variables; /* DWARF is opened with where they live */
	struct map by_file;
	u64 now;	/* its owner advances this */
	u64 loads;	/* moves on whenever a binary takes more memory */
	u64 paid_until; /* see binary_set_has_time() */
};

struct binary *binary_set_get(struct binary_set *set, const struct mapped_file *file);
/* Frees a binary that nothing refers to any more. Its file may be gone already. */
void binary_set_remove(struct binary_set *set, struct binary *binary);
void binary_set_deinit(struct binary_set *set);

/* The limited files together may take some seconds at once, and then a quarter of our time. */
bool binary_set_has_time(const struct binary_set *set);
void binary_set_charge(struct binary_set *set, u64 cpu_ns);
