/* Turns addresses into the catalog's frames and stacks. Each one in a file is looked up once. */
#pragma once

#include "model/catalog.h"
#include "model/runtime.h"
#include "os/kernel_symbols.h"
#include "process/address_space.h"

/* A zeroed one, given a catalog, is empty. */
struct namer {
	struct catalog *catalog;
	struct map binaries;	  /* what has been named in each, by its address in our memory */
	struct map kernel_frames; /* by address */
	struct kernel_symbols kernel;
	bool has_read_kernel;
	u32 generation; /* moves on when the catalog is emptied */
	struct buffer scratch;
	/* Borrowed, by their kinds, for a runtime's other parts. NULL until that kind is met. */
	void *unwinder_states[MAX_RUNTIMES + 1];
	struct map given_notes;
	VEC(u32) notes; /* strings: why names are missing. Whoever reports them empties this. */
};

void namer_deinit(struct namer *namer);
/* For a catalog that has been emptied. */
void namer_restart(struct namer *namer);
/* Now, and not when the first kernel frame comes. */
void namer_read_kernel(struct namer *namer);
/* Before the binary is freed. */
void namer_forget(struct namer *namer, const struct binary *binary);

u32 namer_module(struct namer *namer, const char *path, const char *build_id);
/* Takes over the text. A note is given once. */
void namer_note(struct namer *namer, char *text);

/* These return the stack in which `caller` calls what is at the address. */
u32 namer_push_user(struct namer *namer, u32 caller, const struct address_space *space,
		    u64 address);
u32 namer_push_kernel(struct namer *namer, u32 caller, u64 address);
/* "" if it has none. */
const char *namer_kernel_function(struct namer *namer, u64 address);
