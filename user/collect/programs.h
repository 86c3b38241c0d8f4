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
	bool has_probes, probes_read_text, probes_take_stacks;

	size_t busy_cpus; /* how many the targets are expected to fill, at most */
	u64 max_memory;	  /* of the whole run; 0 for no limit */
	enum target_scope scope;
	int hierarchy; /* of the target cgroups */
	enum unwinder_choice unwinder;
};

void use_bpf(struct program_options *options, const struct bpf_part *part);

struct programs;

/* Loads them, and attaches all but those for perf events and uprobes. */
struct programs *programs_create(const struct program_options *options, struct error *error);
void programs_destroy(struct programs *programs);

struct programs_bpf *programs_skeleton(const struct programs *programs);
bool programs_unwind_in_bpf(const struct programs *programs);
bool programs_have_multi_links(const struct programs *programs);
enum target_scope programs_scope(const struct programs *programs);
struct drop_counts programs_drops(const struct programs *programs);

/* Of execs and exits on the whole host: see bpf/capture/backups.h. */
struct skip_counts {
	u64 first, backup; /* how often the kernel has skipped the first program, and the last */
	u64 backed_up;
};

struct skip_counts programs_skips(const struct programs *programs);

/* What they take in the kernel, but for what is kept for each process and file. */
size_t programs_memory(const struct programs *programs, size_t threads);

struct program_descriptors {
	int ring, targets, target_cgroups, code_lists, table_slabs, thread_sources;
	int probe; /* the program to run at each uprobe */
	int probe_sites, probe_readings;
	int progress_sampler, progress_ring, thread_costs;
	VEC(int) sample_rings; /* by CPU, if weights are measured */
};

const struct program_descriptors *programs_descriptors(const struct programs *programs);

/* Variables that BPF shares with us. */
volatile struct probe_control *programs_probe_control(const struct programs *programs);
/* Of all CPUs. */
struct probe_tally programs_probe_tally(const struct programs *programs);
u64 programs_cpu_changes(const struct programs *programs);
/* The stacks, labels and descriptions that BPF sends only once. */
void programs_ask_to_resend(struct programs *programs);
/* Call it once no list of code refers to a table, and before its memory is used again. */
void programs_note_eviction(struct programs *programs);
/* See CHANGE_SLOTS. Any thread may call these. */
void programs_note_code_change(struct programs *programs, u32 pid, u64 time);
u64 programs_code_changed_at(const struct programs *programs, u32 pid);
