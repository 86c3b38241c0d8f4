/*
 * Samples of Go's allocations, on the runtime's slow paths. If the program has the heap profile,
 * the runtime picks them. Else each span that the allocator begins to fill is one, which goes to
 * the allocation that asked for it.
 */
#include "runtimes/go/collector.h"

#define DEFAULT_PROFILE_RATE (512 * KIB)
#define FIRST_WITH_WIDE_SPECIALS 24

enum { HOOK_PROFILED = GC_HOOKS, HOOK_FILLS_SPAN, HOOK_FREES_SPECIAL };
enum { ADDRESS, SIZE, RATE };
enum { SPECIAL_KIND = 1, PROFILE_KIND };

/* runtime.MemProfileRate, by its first value; 0 if it is not found. */
static u64 find_rate(const struct function_body *body)
{
	for_each_insn(insn, body) {
		u64 place = data_flow_of(body, insn).loaded_from;

		if (place &&
		    elf_file_uint(body->binary->elf, place, sizeof(u64)) == DEFAULT_PROFILE_RATE)
			return place;
	}
	return 0;
}

static bool plan_profile(struct hook_planning *planning, u32 release)
{
	u64 entry = go_entry(planning->binary, "runtime.profilealloc");
	auto_body struct function_body body = {0};
	u64 rate =
		entry && function_body_init(&body, planning->binary, entry) ? find_rate(&body) : 0;
	i32 profile_kind = release >= 25 ? 4 : release >= 23 ? 3 : 2;
	i32 kind_at = release >= FIRST_WITH_WIDE_SPECIALS ? 16 : 10;
	struct hook frees = {
		HOOK_FREES_SPECIAL,
		.args = {[ADDRESS] = {VALUE_OF(GO_ARGUMENT_2)},
			 [SPECIAL_KIND] = {WORD_AT(GO_ARGUMENT_1, kind_at)},
			 [PROFILE_KIND] = {{OPERAND_CONSTANT, .offset = profile_kind}}}};

	if (!rate)
		return false;
	plan_entry_hook(planning, entry,
			&(struct hook){HOOK_PROFILED,
				       TAKES_ORIGIN,
				       {[ADDRESS] = {VALUE_OF(GO_ARGUMENT_2)},
					[SIZE] = {VALUE_OF(GO_ARGUMENT_3)},
					[RATE] = {WORD_AT(REGISTER_PC, 0)}}});
	vec_last(&planning->plan->args)->value.offset =
		(i32)(rate - vec_last(&planning->plan->sites)->address);
	plan_go_entry(planning, "runtime.freeSpecial", &frees);
	return true;
}

static void plan_go_samples(struct heap_planning *planning)
{
	struct hook_planning *hooks = &planning->hooks;
	u32 release = planning->kind == PROBE_SAMPLERS ? recognize_go_heap(planning) : 0;

	if (!release)
		return;
	plan_gc_phases(hooks);
	/* Unless it has one of these, the linker turns the profile off. */
	if ((go_entry(hooks->binary, "runtime.memProfileInternal") ||
	     go_entry(hooks->binary, "runtime.MemProfile")) &&
	    plan_profile(hooks, release))
		return;
	plan_span_hook(hooks, "runtime.(*mcache).refill", "runtime.(*mcentral).cacheSpan", true,
		       HOOK_FILLS_SPAN);
	plan_span_hook(hooks, "runtime.(*mcache).allocLarge", "runtime.(*mheap).alloc", true,
		       HOOK_FILLS_SPAN);
	plan_sweep(hooks);
	plan_note(hooks->plan,
		  "it has no heap profile that can be used, so sites that take turns in one size "
		  "class can be given each other's bytes; import runtime/pprof and use it, or use "
		  "--alloc=exact");
}

/* The runtime sampled it with the chance `taken`. This lowers that to our own sampling rate. */
static void resample(struct heap_process *process, struct allocation *allocation, u64 count,
		     double taken)
{
	double wanted = sampling_chance(allocation->size * count, process->sample_bytes);

	wanted = wanted < taken ? wanted : taken;
	allocation->scale = (double)count / wanted;
	if (chance_at(allocation->time) * taken < wanted)
		heap_allocate(process, allocation);
}

static void take_span(struct heap_process *process, const struct probe_hit *hit)
{
	const struct read_value *span = hit->values;
	size_t count = (u16)span[SPAN_OBJECTS].value, used = (u16)span[SPAN_ALLOCATED].value;
	size_t first = (u16)span[SPAN_FREE_INDEX].value, size = span[SPAN_OBJECT_SIZE].value;

	while (first < count && span_bit(hit, first))
		first++;

	struct allocation allocation =
		allocation_at(hit, span[SPAN_START].value + first * size, size,
			      seen_by(METHOD_SPANS) | ALLOC_IS_COLLECTED);

	if (used < count)
		resample(process, &allocation, count - used, 1);
}

static void decode_go_samples(struct heap_process *process, const struct probe_hit *hit)
{
	const struct read_value *values = hit->values;

	if (hit->site->hook == HOOK_PROFILED) {
		struct allocation allocation =
			allocation_at(hit, values[ADDRESS].value, values[SIZE].value,
				      seen_by(METHOD_OWN_PROFILE) | ALLOC_IS_COLLECTED);

		resample(process, &allocation, 1,
			 sampling_chance(allocation.size, values[RATE].value));
	} else if (hit->site->hook == HOOK_FILLS_SPAN) {
		take_span(process, hit);
	} else if (hit->site->hook != HOOK_FREES_SPECIAL) {
		decode_go_collector(process, hit);
	} else if ((u8)values[SPECIAL_KIND].value == values[PROFILE_KIND].value) {
		allocations_free(&process->live, (struct allocation_key){values[ADDRESS].value},
				 freeing_at(hit));
	}
}

const struct heap_hooks go_sampled_heap = {plan_go_samples, decode_go_samples};
