/*
 * What stands for the kernel while a snapshot is read: its clock, the maps that BPF and user space
 * share, and the ring. host_bpf.c is BPF's side of it, and stand_ins.c that of user space.
 */
#pragma once

#include "abi/maps.h"
#include "abi/thread_sources.h"
#include "snapshot.h"

struct table_slab {
	const u64 *words; /* NULL if there is none */
	size_t count;
};

struct mock_kernel {
	const struct snapshot *snapshot; /* of the one process that there is at a time */
	u64 now;			 /* moves on whenever it is looked at */
	struct buffer ring;
	/* That process's entries in the maps. */
	struct code_list code_list;
	struct thread_sources sources;
	u32 code_list_pid, sources_pid;
	struct table_slab slabs[MAX_TABLE_SLABS];
};

extern struct mock_kernel kernel;

/* Runs the BPF program that takes a CPU sample, or the one that always hands over. */
void sample_thread(const struct snapshot_thread *thread, u32 pid, u32 tid, bool unwinds_in_bpf);
