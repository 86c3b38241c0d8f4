#include "collect/source.h"

#include "features/heap/hooks.h"

static bool configure(const struct collector_options *options, struct source_needs *needs)
{
	enum alloc_mode mode = options->probes.alloc;

	if (!mode)
		return false;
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
	if (mode == ALLOC_GROWTH)
		return true;
	use_plan(needs, (struct plan_use){&sampler_plan});
	use_plan(needs, (struct plan_use){&allocator_plan});
	use_plan(needs, (struct plan_use){&bypass_plan});
	return true;
}

static const struct record_type record_types[] = {
	{RECORD_GROWTH, DROP_EVENT, .is_event = true, .has_stack = true},
	{RECORD_HEAP_STACK, DROP_SHARED_STACK, .has_stack = true},
	{0},
};

const struct source heap_source = {
	.records = record_types,
	.configure = configure,
};
