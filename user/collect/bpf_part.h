/*
 * A part is a set of BPF programs, with what they need. All are in one object, whose programs are
 * not loaded, and whose large maps have one entry, unless a part of the run lists them.
 *
 * To add one:
 *   1. Write its programs in bpf/sources/NAME/source.h, which the Makefile finds.
 *   2. Describe it with a struct bpf_part, and pass that to use_bpf() in the source's configure().
 *   3. Reach its maps and variables through programs_skeleton().
 *   4. Give tests/budget a run that loads it.
 */
#pragma once

#include "base/common.h"

#define MAX_BPF_PARTS 16
#define ENTRY_OVERHEAD 64 /* what the kernel adds to each entry of a hash map */

struct programs_bpf; /* of programs.skel.h */

#define BPF_CONSTANT(name) (offsetof(struct programs_bpf__rodata, name) + 1)

struct bpf_part {
	const char *programs; /* "a,b". Those whose section names a hook are attached too */
	struct {
		const char *name;
		u32 entries;
	} maps[6];
	size_t constant;	  /* the BPF_CONSTANT() of a bool that it sets, or 0 */
	u32 ring_size;		  /* the least that it wants */
	size_t bytes_per_thread;  /* in maps that allocate */
	bool reads_in_interrupts; /* or in the scheduler: see usercopy_lock.h */
	bool is_optional;	  /* if the kernel refuses it, the run goes on without */
	/* For anything else. The core's settings are in place by then. May be NULL. */
	void (*prepare)(struct programs_bpf *skeleton);
};
