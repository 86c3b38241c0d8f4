/* The frames that stand for traced functions and for marks, each as a stack of its own. */
#pragma once

#include "pipeline/probe_hit.h"
#include "process/namer.h"

#define MAX_MARK_NAMES 4096 /* a program can make them up as it goes */

/* A zeroed one, given a `namer`, is empty. Its notes go to the namer's. */
struct source_names {
	struct namer *namer;
	struct map by_site;    /* a function's, or that of a mark but for its name */
	struct map by_name;    /* by (that, name) */
	struct map mark_names; /* by the hash of their bytes, as strings */
};

void source_names_deinit(struct source_names *names);

/* Where the site's function begins in the process, or 0. */
u64 function_address_in(const struct address_space *space, const struct probe_hit *hit);
u32 function_stack(struct source_names *names, const struct address_space *space,
		   const struct probe_hit *hit);
/* The same with no hit, and so with no line unless it has had one. */
u32 stack_of_entry(struct source_names *names, const struct stored_plan *plan, u32 site);

/* A string. `unnamed` stands for NULL. */
u32 mark_name(struct source_names *names, const struct read_value *text, const char *unnamed);
u32 mark_stack(struct source_names *names, const struct address_space *space,
	       const struct probe_hit *hit, u32 name);
u32 renamed_stack(struct source_names *names, u32 stack, u32 name);
/* Appends a text as it was read, with a mark if it is cut or could not be read. */
void append_read_text(struct buffer *out, const struct read_value *text);
