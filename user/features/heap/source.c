#include "collect/source.h"

#include <libgen.h>

#include "abi/heap.h"
#include "abi/heap/sampler.h"
#include "base/log.h"
#include "features/heap/events.h"
#include "features/heap/options.h"
#include "features/heap/plan.h"
#include "programs.skel.h"

#define NO_MALLOC                                                                                  \
	"--alloc finds no malloc; a static program needs its symbols, so do not strip it, or use " \
	"--alloc=growth"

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
