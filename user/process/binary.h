/*
 * A file of code, shared by all processes that map it. Nothing is read until a sample needs it:
 * first the symbols and the unwind table, then, for names, the DWARF.
 */
#pragma once

#include "base/map.h"
#include "binary/debug_file.h"
#include "binary/dwarf_info.h"
#include "os/mapped_file.h"
#include "process/unwind_table.h"

/* Of one file, in bytes. 0 is no limit. */
struct read_limits {
	u64 dwarf_bytes;
	/* These hold for the files that someone other than the host's root may have written. */
	u64 bytes;
	bool skips_dwarf; /* which libdw parses, beyond our control */
};

/* One binary for each file. A zeroed one, given a `search`, is empty. One thread uses it. */
struct binary_set {
	const struct debug_search *search;
	struct read_limits limits;
	bool reads_variables; /* DWARF is opened with where they live */
	struct map by_file;
	u64 now;	/* its owner advances this */
	u64 loads;	/* moves on whenever a binary takes more memory */
	u64 paid_until; /* rate limit: when the reading so far is paid off */
};

struct binary {
	const struct mapped_file *source;
	struct binary_set *set;
	u64 last_used;	 /* by the set's time */
	u64 last_mapped; /* for its owner to keep */
	struct read_budget budget;
	bool is_too_costly;    /* it went past the set's limits, and is not tried again */
	bool is_deferred;      /* other files have used up the time for reading */
	bool is_dwarf_skipped; /* by the set's limits */
	bool has_names, is_loaded, has_tried_dwarf;

	struct elf_file *elf; /* NULL if it could not be opened, is not ELF, or was not read */
	struct elf_file *debug, *mini_debug;
	const struct toolchain *toolchain; /* NULL for C and its like */
	struct function_table *functions;  /* the toolchain's, or NULL */
	struct symbols symbols;
	struct unwind_table table;
	struct dwarf_info *dwarf;
};

struct binary *binary_set_get(struct binary_set *set, const struct mapped_file *file);
/* Frees a binary that nothing refers to any more. Its file may be gone already. */
void binary_set_remove(struct binary_set *set, struct binary *binary);
void binary_set_deinit(struct binary_set *set);

/* Gives its memory back. It is loaded again when next needed. */
void binary_unload(struct binary *binary);
void binary_unload_dwarf(struct binary *binary);

static inline bool binary_is_unread(const struct binary *binary)
{
	return binary->is_too_costly || binary->is_deferred;
}

/* The toolchain, if a function of its table begins at that address. */
static inline const struct toolchain *binary_toolchain_at(const struct binary *binary, u64 entry)
{
	return binary->functions && binary->toolchain->is_entry(binary->functions, entry)
		       ? binary->toolchain
		       : NULL;
}

/* All but the unwind table. */
void binary_load_names(struct binary *binary);
/* Does nothing the second time. The functions below need it done. */
void binary_load(struct binary *binary);
/* The address in the file of the code that was mapped from `offset`. */
bool binary_address_of(const struct binary *binary, u64 offset, u64 size, u64 *address);

/*
 * The functions at an address: at least one. Names may be mangled. If the last has none,
 * `function_start` is where it begins, or `address` itself if even that is unknown.
 */
void binary_locate(struct binary *binary, u64 address, struct source_frames *found,
		   u64 *function_start);
/* NULL if it has none, or that would take too much. */
struct dwarf_info *binary_dwarf(struct binary *binary);
