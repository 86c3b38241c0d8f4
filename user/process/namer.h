/* Turns addresses into the catalog's frames and stacks. Each address of a file is looked up once.
 */
#pragma once

#include "model/catalog.h"
#include "os/kernel_symbols.h"
#include "process/address_space.h"

struct namer {
	struct catalog *catalog;
	struct map binaries;	  /* what has been named in each, by its address in our memory */
	struct map kernel_frames; /* by address */
	VEC(u32) frame_runs; /* for each named address: a count, then frames, outermost first */
	struct kernel_symbols kernel;
	bool has_read_kernel;
	struct buffer scratch;
	VEC(u32) notes; /* strings: why names are missing. Whoever reports them empties this. */
};

void namer_init(struct namer *namer, struct catalog *catalog);
void namer_deinit(struct namer *namer);

/* These return the stack in which `caller` calls what is at the address. */
u32 namer_push_user(struct namer *namer, u32 caller, const struct address_space *space,
		    u64 address);
u32 namer_push_kernel(struct namer *namer, u32 caller, u64 address);
