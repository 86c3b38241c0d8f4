/* What a program reports through USDTs: its own pools, and the samples of our preloaded library. */
#include "features/heap/hooks.h"

#define MAX_POOLS 4096

enum {
	POOL_ALLOC,
	POOL_FREE,
	POOL_DISCARD,
	SAMPLE,
	SAMPLE_FREED,
	SAMPLE_MOVES,
	SAMPLE_SETTLED,
	BYPASS_UNPROBED,
	BYPASS_PROBED
};
enum { POOL_NAME, POOL_ADDRESS, POOL_SIZE };
enum { SAMPLE_ADDRESS, SAMPLE_SIZE, SAMPLE_MEAN };

static const struct usdt_hook marks[] = {
	[POOL_ALLOC] = {"pool_alloc", "TNN", TAKES_ORIGIN},
	[POOL_FREE] = {"pool_free", "TN", SITE_TAKES_STACK},
	[POOL_DISCARD] = {"pool_discard", "T"},
	[SAMPLE] = {"sample", "NNN", TAKES_ORIGIN},
	[SAMPLE_FREED] = {"sample_freed", "N"},
	[SAMPLE_MOVES] = {"sample_moves", "N"},
	[SAMPLE_SETTLED] = {"sample_settled", "N"},
	[BYPASS_UNPROBED] = {"bypass_unprobed", "N"},
	[BYPASS_PROBED] = {"bypass_probed", ""}, /* it is never hit, and only raises its counter */
};

static void plan_marks(struct heap_planning *planning)
{
	struct hook_planning *hooks = &planning->hooks;

	if (planning->kind == PROBE_ALLOCATORS)
		plan_usdt_hooks(hooks, marks, POOL_ALLOC, SAMPLE);
	else if (planning->kind == PROBE_BYPASS)
		plan_usdt_hooks(hooks, marks, BYPASS_PROBED, ARRAY_SIZE(marks));
	else if (plan_usdt_hooks(hooks, marks, SAMPLE, BYPASS_PROBED) & 1U << SAMPLE)
		planning->has_allocator = true;
}

static u32 pool_of(struct heap_process *process, const struct probe_hit *hit)
{
	auto_free char *name = text_of(&hit->values[POOL_NAME]);
	u32 pool = catalog_add_string(process->namer->catalog, name ?: "[unnamed]");
	const struct map *pools = &process->live.tables[SPACE_POOL];

	return pools->count < MAX_POOLS || map_get(pools, pool)
		       ? pool
		       : catalog_add_string(process->namer->catalog, "[other]");
}

static void decode_pool(struct heap_process *process, const struct probe_hit *hit)
{
	u32 pool = pool_of(process, hit);

	if (hit->site->hook == POOL_DISCARD) {
		allocations_discard_pool(&process->live, pool, freeing_at(hit));
		return;
	}

	struct allocation allocation =
		allocation_at(hit, hit->values[POOL_ADDRESS].value, 0, in_space(SPACE_POOL));

	allocation.origin.text = pool;
	if (!allocation.address)
		return;
	if (hit->site->hook == POOL_ALLOC) {
		allocation.size = hit->values[POOL_SIZE].value;
		heap_allocate(process, &allocation);
	} else if (!allocations_free(&process->live,
				     (struct allocation_key){allocation.address, SPACE_POOL, pool},
				     freeing_at(hit))) {
		heap_free_unknown(process, &allocation);
	}
}

static void decode_mark(struct heap_process *process, const struct probe_hit *hit)
{
	u64 first = hit->values->value;

	if (hit->site->hook < SAMPLE) {
		decode_pool(process, hit);
	} else if (hit->site->hook == SAMPLE_FREED) {
		allocations_free(&process->live, (struct allocation_key){first}, freeing_at(hit));
	} else if (hit->site->hook == SAMPLE_MOVES) {
		allocations_begin_move(&process->live, first, freeing_at(hit));
	} else if (hit->site->hook == SAMPLE_SETTLED) {
		allocations_settle_move(&process->live, first, freeing_at(hit));
	} else if (hit->site->hook != SAMPLE) {
		heap_report_unseen(process, UNPROBED_BYPASS);
	} else if (!first) {
		process->untracked++;
	} else {
		struct allocation allocation = allocation_at(
			hit, first, hit->values[SAMPLE_SIZE].value, seen_by(METHOD_LIBRARY));

		allocation.scale =
			1 / sampling_chance(allocation.size, hit->values[SAMPLE_MEAN].value);
		heap_allocate(process, &allocation);
	}
}

const struct heap_hooks marked_heap = {plan_marks, decode_mark,
				       (const char *const[]){"profbpf_", NULL}};
