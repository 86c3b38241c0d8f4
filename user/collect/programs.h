/* The BPF programs and their maps. They live in our descriptors alone, so they die with us. */
#pragma once

#include "abi/maps.h"
#include "abi/probe_costs.h"
#include "base/error.h"
#include "base/vec.h"
#include "collect/bpf_part.h"
#include "os/procfs.h"

enum unwinder_choice {
	UNWINDER_AUTO, /* in BPF if the kernel takes that program */
	UNWINDER_BPF,
	UNWINDER_USER,
};

struct program_options {
	/* The sources set these. */
	const struct bpf_part *parts[MAX_BPF_PARTS];
	u64 period_ns;	      /* between a CPU's samples; 0 for none */
	bool measure_weights; /* and take samples as if they came in NMI */
	bool has_probes, probes_take_stacks;
	bool probes_sleep;	   /* to page in the texts that they read */
	const char *eager_library; /* its path's end; BPF gets its table before any sample */

	size_t busy_cpus; /* how many the targets are expected to fill, at most */
	u64 max_memory;	  /* of the whole run; 0 for no limit */
	enum target_scope scope;
	int hierarchy; /* of the target cgroups */
	enum unwinder_choice unwinder;

	bool has_multi_links; /* programs_create() finds this out */
};

void use_bpf(struct program_options *options, const struct bpf_part *part);

struct programs;

/* Loads them, and attaches all but those for perf events and uprobes. */
struct programs *programs_create(const struct program_options *options, struct error *error);
void programs_destroy(struct programs *programs);
/* See unwinder_programs.h. */
bool programs_load_unwinder(struct programs *programs, const char *runtime, u32 kind,
			    struct error *error);

struct programs_bpf *programs_skeleton(const struct programs *programs);
/* Without what the kernel has refused. */
const struct program_options *programs_options(const struct programs *programs);

static inline bool programs_unwind_in_bpf(const struct programs *programs)
{
	return programs_options(programs)->unwinder != UNWINDER_USER;
}

/* Of execs and exits on the whole host: see bpf/capture/backups.h. */
struct skip_counts {
	u64 first, backup; /* how often the kernel has skipped the first program, and the last */
	u64 backed_up;
};

struct skip_counts programs_skips(const struct programs *programs);

/* What they take in the kernel, but for what is kept for each process and file. */
size_t programs_memory(const struct programs *programs, size_t threads);

/* Of the map or the program that has this name in bpf/. */
int programs_fd(const struct programs *programs, const char *name);

typedef VEC(int) int_list;

/* Their descriptors, by CPU, if weights are measured. */
const int_list *programs_sample_rings(const struct programs *programs);
volatile struct shared_variables *programs_shared(const struct programs *programs);
/* Of all CPUs. */
struct probe_tally programs_probe_tally(const struct programs *programs);
/* See CHANGE_SLOTS. Any thread may call it. */
void programs_note_code_change(struct programs *programs, u32 pid, u64 time);
