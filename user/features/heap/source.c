/*
 * A process's allocations are seen by probes on its allocators, or where it samples them itself.
 * This chooses between the two by its files, and reports what neither sees.
 */
#include "collect/source.h"

#include <elf.h>
#include <libgen.h>
#include <unistd.h>

#include "abi/heap/sampler.h"
#include "base/log.h"
#include "base/text.h"
#include "collect/probes/probed_processes.h"
#include "features/heap/heap.h"
#include "features/heap/hooks.h"
#include "programs.skel.h"

#define NO_MALLOC                                                                                  \
	"--alloc finds no malloc; a static program needs its symbols, so do not strip it, or use " \
	"--alloc=growth"
#define RETRY_US 100
#define MAX_RETRIES 30
#define SAMPLING_OVERHEAD 0.05 /* of an allocator's probes, unless the user has set a limit */

/* What a process's files add up to. */
struct heap_coverage {
	u32 allocators, libraries; /* the last are mappings of ours */
	bool has_sampler, has_own_malloc;
	bool is_loaded;	     /* so far that our library would be there by now */
	bool had_library;    /* in this program or an earlier one */
	bool awaits_library; /* which the loader has yet to map */
	u64 bypassed_since[BYPASS_KINDS];
};

static const struct state_type coverage_state = {sizeof(struct heap_coverage)},
			       traits_state = {sizeof(struct heap_traits)};

static const struct plan_type sampler_plan, bypass_plan;

static void add_file(struct heap_coverage *coverage, struct probed_file *file, u64 since)
{
	const struct heap_traits *heap = state_of(&file->states, &traits_state);
	bool is_sampler = probed_file_plan(file, sampler_plan.order)->sites.count;

	coverage->allocators += heap->exports_malloc;
	coverage->libraries += is_sampler && is_sampling_library(file->source.path);
	coverage->has_sampler |= is_sampler;
	coverage->has_own_malloc |= heap->has_own_malloc;
	/* The loader maps what is preloaded before anything else. */
	coverage->is_loaded |=
		heap->is_static || starts_with(path_basename(file->source.path), "libc.so.");
	if (!coverage->bypassed_since[heap->bypass])
		coverage->bypassed_since[heap->bypass] = since ?: 1;
}

/* The loader of a set-user-ID program ignores LD_PRELOAD. */
static bool is_privileged(u32 pid)
{
	auto_buffer struct buffer storage = {0};

	read_text(&storage, "/proc/%u/auxv", pid);
	for (struct bytes in = bytes_of(storage.data, storage.size); in.size >= 2 * sizeof(u64);) {
		u64 type = bytes_uint(&in, sizeof(u64));

		if (bytes_uint(&in, sizeof(u64)) && type == AT_SECURE)
			return true;
	}
	return false;
}

/* False if it has none yet. That of a process that has gone is empty. */
static bool wait_for_environment(u32 pid)
{
	for (int retries = 0; procfs_is_amid_exec(pid); retries++) {
		if (retries == MAX_RETRIES)
			return false;
		usleep(RETRY_US);
	}
	return true;
}

static bool expects_library(u32 pid)
{
	return !wait_for_environment(pid) ||
	       (procfs_has_string(pid, "environ", "", SAMPLER_LIBRARY) && !is_privileged(pid));
}

static struct heap_coverage *coverage_of(struct probed_process *process)
{
	return state_of(&process->states, &coverage_state);
}

static void update_coverage(struct probed_process *process)
{
	struct heap_coverage *coverage = coverage_of(process);

	*coverage = (struct heap_coverage){.had_library = coverage->had_library};
	vec_for_each(code, &process->code)
		add_file(coverage, code->file, code->since);
	coverage->had_library |= coverage->libraries;
	coverage->awaits_library = coverage->had_library && !coverage->libraries &&
				   !coverage->is_loaded && expects_library(process->pid);
}

/* 0 if no file goes past our library, even if the library has asked for probes. */
static u64 bypassed_since(const struct heap_coverage *coverage)
{
	return coverage->bypassed_since[BYPASSES]
		       ?: coverage->allocators > 1 ? coverage->bypassed_since[BYPASSES_IF_LINKED]
						   : 0;
}

static bool needs_samplers(struct probed_process *process)
{
	return !coverage_of(process)->has_own_malloc;
}

static bool needs_allocators(struct probed_process *process)
{
	const struct heap_coverage *coverage = coverage_of(process);

	return coverage->has_own_malloc || !(coverage->awaits_library || coverage->has_sampler);
}

static bool needs_bypass(struct probed_process *process)
{
	const struct heap_coverage *coverage = coverage_of(process);

	return !needs_allocators(process) && (coverage->libraries || coverage->awaits_library) &&
	       (coverage->libraries > 1 || bypassed_since(coverage));
}

/*
 * The library waits for a probe of its own, which must go in last, so that is for its second
 * mapping. If the library has asked for these probes, it reports whether they came late.
 */
static u64 bypass_needed_since(struct probed_process *process, const struct code *code)
{
	vec_for_each(first, &process->code)
		if (is_sampling_library(first->file->source.path))
			return first == code ? NEVER_NEEDED : bypassed_since(coverage_of(process));
	return bypassed_since(coverage_of(process));
}

static bool report_hidden_heap(struct probed_process *process, const struct code *code,
			       struct buffer *records)
{
	const struct heap_coverage *coverage = coverage_of(process);
	const struct heap_traits *traits = state_of(&code->file->states, &traits_state);
	const struct hidden_heap *hidden = traits->hidden;

	if (!hidden && traits->unsampled && coverage->has_sampler && !coverage->libraries) {
		if (coverage->awaits_library)
			return false;
		hidden = traits->unsampled;
	}
	if (!hidden)
		return true;
	if (hidden->setting && (!code->end || !wait_for_environment(process->pid)))
		return false;
	if (hidden->setting && procfs_has_string(process->pid, "environ", hidden->setting, ""))
		return true;

	auto_free char *note =
		xasprintf("%.100s: %s", path_basename(code->file->source.path), hidden->note);

	append_loss(records, LOSS_UNSEEN_ALLOCATIONS, process->pid, *hidden->note ? note : "");
	return true;
}

static bool plan_file(const struct file_planning *file, struct error *error)
{
	enum heap_plan_kind kind = file->plan->type == &sampler_plan  ? PROBE_SAMPLERS
				   : file->plan->type == &bypass_plan ? PROBE_BYPASS
								      : PROBE_ALLOCATORS;
	const struct heap_options *own = options_of(file->options->features, &heap_feature);
	bool is_exact = own->mode == ALLOC_EXACT;
	struct heap_planning planning = {{file->plan, file->binary},
					 kind,
					 is_exact || kind == PROBE_BYPASS,
					 file->may_probe_returns};

	plan_heap(&planning);
	if (kind == PROBE_ALLOCATORS)
		*(struct heap_traits *)state_of(file->states, &traits_state) = planning.traits;
	if (!is_exact && kind != PROBE_SAMPLERS)
		file->plan->default_overhead = SAMPLING_OVERHEAD;
	file->totals->has_found |= planning.has_allocator;
	return true;
}

static const struct plan_type sampler_plan = {
	.order = 40,
	.stays_between_windows = true,
	.plan = plan_file,
	.is_needed = needs_samplers,
};

static const struct plan_type allocator_plan = {
	.order = 41,
	.may_probe_returns = true,
	.plan = plan_file,
	.update = update_coverage,
	.is_needed = needs_allocators,
	.report_gaps = report_hidden_heap,
};

static const struct plan_type bypass_plan = {
	.order = 42,
	.may_probe_returns = true,
	.is_on_demand = true,
	.plan = plan_file,
	.is_needed = needs_bypass,
	.needed_since = bypass_needed_since,
};

bool is_bypass_hit(const struct probe_hit *hit)
{
	return hit->plan->plan.type == &bypass_plan;
}

static const struct bpf_part probe_part = {
	"forget_allocator",
	{{"allocator_calls", MAX_PROBED_THREADS}, {"sent_stacks", SENT_STACK_SLOTS}},
	.constant = BPF_CONSTANT(follows_allocators),
};
/* Each allocation copies its stack, until BPF has the tables. */
static const struct bpf_part exact_part = {.ring_size = 64 * MIB};
static const struct bpf_part growth_part = {
	"follow_growth", {{"resident_counts", MAX_TARGETS}}, .ring_size = 8 * MIB};

static bool configure(const struct collector_options *options, struct source_needs *needs)
{
	const struct heap_options *own = options_of(options->features, &heap_feature);
	enum alloc_mode mode = own->mode;

	if (!mode)
		return false;
	run_set_modes(&needs->run, &heap_feature, mode);
	explain_if_empty(needs, 3,
			 "The target allocated nothing that was seen; give it work, or run longer");
	needs->means = " with memory growth";
	needs->without_probes = ", or give --alloc=growth";
	needs->drain_interval = 0;
	/*
	 * Until BPF has a table, each allocation copies its stack, and a burst can fill the ring.
	 * Sampled ones are too few to be worth the tables of everything that runs in a cgroup.
	 */
	needs->early_tables |=
		mode == ALLOC_EXACT || (mode == ALLOC_SAMPLED &&
					target_choice_scope(&options->targets) == SCOPE_PROCESSES);
	needs->probes.is_exact |= mode == ALLOC_EXACT;
	needs->probes.overhead_advice =
		"to sample allocations within the target, start it with --alloc=sampled -- COMMAND";
	use_bpf(&needs->bpf, mode == ALLOC_GROWTH ? &growth_part : &probe_part);
	if (mode == ALLOC_GROWTH)
		return true;
	/* Each sampled allocation's stack begins there, and they may come faster than we read. */
	needs->bpf.eager_library = "/" SAMPLER_LIBRARY;
	if (mode == ALLOC_EXACT)
		use_bpf(&needs->bpf, &exact_part);
	needs->bpf.probes_take_stacks = needs->bpf.probes_sleep = true;
	use_plan(needs, (struct plan_use){&sampler_plan});
	use_plan(needs, (struct plan_use){&allocator_plan, NO_MALLOC});
	use_plan(needs, (struct plan_use){&bypass_plan});
	return true;
}

/* Beside the program in a checkout, or under its prefix. */
static char *find_library(void)
{
	static const char *const places[] = {"lib", "../lib", "../lib/profbpf"};
	auto_free char *program = realpath("/proc/self/exe", NULL);
	const char *directory = program ? dirname(program) : NULL;
	char *found = NULL;

	for (size_t i = 0; directory && !found && i < ARRAY_SIZE(places); i++) {
		auto_free char *path = xasprintf("%s/%s/" SAMPLER_LIBRARY, directory, places[i]);

		found = realpath(path, NULL);
	}
	return found;
}

static void put_first(path_list *environment, const char *name, const char *value)
{
	const char *rest = getenv(name) ?: "";

	vec_push(environment, xasprintf("%s=%s%s%s", name, value, *rest ? ":" : "", rest));
}

/* Has the command load the library that samples its allocations. */
static void preload_sampler(const struct collector_options *options, path_list *files,
			    path_list *environment)
{
	const struct heap_options *own = options_of(options->features, &heap_feature);

	if (own->mode != ALLOC_SAMPLED)
		return;

	char *library = find_library();

	if (library && !strpbrk(library, " :")) {
		put_first(environment, "LD_PRELOAD", library);
		/* Or a program with AddressSanitizer would refuse to start. */
		put_first(environment, "ASAN_OPTIONS", "verify_asan_link_order=0");
		vec_push(environment,
			 xasprintf(SAMPLE_BYTES_VARIABLE "=%" PRIu64, own->sample_bytes));
		vec_push(environment, xstrdup(MAY_WAIT_VARIABLE "=1"));
		vec_push(files, library);
		return;
	}
	log_notice("Warning: %s, so allocations are probed in windows",
		   library ? "LD_PRELOAD cannot hold the space or colon in the path "
			     "of " SAMPLER_LIBRARY
			   : "there is no lib/" SAMPLER_LIBRARY " beside profbpf");
	free(library);
}

static const struct record_type record_types[] = {
	{RECORD_GROWTH, DROP_EVENT, .is_event = true, .has_stack = true},
	{RECORD_SHARED_PROBE_STACK, DROP_SHARED_STACK, .has_stack = true},
	{0},
};

const struct source heap_source = {
	.records = record_types,
	.configure = configure,
	.prepare_command = preload_sampler,
};
