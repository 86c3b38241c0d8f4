#include "runtimes/go/collector.h"

#define OLDEST_RELEASE 19
#define NEWEST_RELEASE 27
#define TINY_SIZE 16
#define MAX_SIZE_WITHOUT_HEADER 512
#define HEADER_SIZE 8

/* In runtime.mspan. */
#define SPAN_START_AT 24
#define SPAN_FREE_INDEX_AT 48

static const struct span_layout {
	u32 first_release;
	i32 objects, object_size, bits, allocated;
} layouts[] = {{22, 50, 104, 64, 96}, {21, 56, 112, 72, 104}, {0, 56, 104, 72, 96}};

u32 known_go_release(struct binary *binary)
{
	u32 release = go_release(binary->elf);

	binary_load(binary);
	return go_table_of(binary) && release >= OLDEST_RELEASE && release <= NEWEST_RELEASE
		       ? release
		       : 0;
}

u32 recognize_go_heap(struct heap_planning *planning)
{
	struct hook_planning *hooks = &planning->hooks;

	if (!is_built_by_go(hooks->binary) || !load_for_hooks(hooks))
		return 0;

	u32 release = known_go_release(hooks->binary);

	planning->has_allocator = true;
	if (!release)
		plan_note(hooks->plan,
			  "its heap is not followed, as it was built by Go 1.%u, and this profbpf "
			  "knows 1.%u to 1.%u; --alloc=growth works on any",
			  go_release(hooks->binary->elf), OLDEST_RELEASE, NEWEST_RELEASE);
	return release;
}

void plan_go_entry(struct hook_planning *planning, const char *function, const struct hook *hook)
{
	plan_entry_hook(planning, go_entry(planning->binary, function), hook);
}

void plan_span_hook(struct hook_planning *planning, const char *caller, const char *callee,
		    bool is_after, int number)
{
	const struct span_layout *layout = layouts;

	while (layout->first_release > go_release(planning->binary->elf))
		layout++;

	/* Only the low 16 bits of the counts are sure to be theirs. */
	struct hook hook = {number,
			    is_after ? TAKES_ORIGIN : 0,
			    {[SPAN_START] = {WORD_AT(GO_ARGUMENT_1, SPAN_START_AT)},
			     [SPAN_OBJECT_SIZE] = {WORD_AT(GO_ARGUMENT_1, layout->object_size)},
			     [SPAN_OBJECTS] = {WORD_AT(GO_ARGUMENT_1, layout->objects)},
			     [SPAN_BITS] = {WORD_AT(GO_ARGUMENT_1, layout->bits),
					    VALUE_OF(RESULT(SPAN_OBJECTS)), READ_BITS},
			     [SPAN_ALLOCATED] = {WORD_AT(GO_ARGUMENT_1, layout->allocated)},
			     [SPAN_FREE_INDEX] = {WORD_AT(GO_ARGUMENT_1, SPAN_FREE_INDEX_AT)}}};

	if (!is_after)
		hook.args[SPAN_ALLOCATED] = (struct fetch_arg){0};
	if (!plan_call_site_hooks(planning, go_entry(planning->binary, caller),
				  go_entry(planning->binary, callee), is_after, &hook))
		plan_note(planning->plan, "%s is not as expected, so its heap's figures are wrong",
			  caller);
}

/* By that call the bits are those of the objects that live on, finalizers' included. */
void plan_sweep(struct hook_planning *planning)
{
	plan_span_hook(planning, "runtime.(*sweepLocked).sweep",
		       "runtime.(*mspan).refillAllocCache", false, HOOK_SWEPT);
}

void plan_gc_phases(struct hook_planning *planning)
{
	plan_go_entry(planning, "runtime.stopTheWorldWithSema", &(struct hook){HOOK_STOPS_WORLD});
	plan_go_entry(planning, "runtime.startTheWorldWithSema", &(struct hook){HOOK_STARTS_WORLD});
	/* gcStart is only an attempt. */
	plan_go_entry(planning, "runtime.finishsweep_m", &(struct hook){HOOK_STARTS_GC});
	plan_go_entry(planning, "runtime.gcMarkTermination", &(struct hook){HOOK_ENDS_GC});
}

/* Tiny objects share a slot, and a large one may follow a header. */
static void free_object(struct heap_process *process, const struct probe_hit *hit, u64 start,
			u64 size)
{
	u64 step = size == TINY_SIZE ? 1 : HEADER_SIZE;
	u64 last = size == TINY_SIZE ? size - 1 : size > MAX_SIZE_WITHOUT_HEADER ? step : 0;

	for (u64 offset = 0; offset <= last; offset += step)
		allocations_free(&process->live, (struct allocation_key){start + offset},
				 freeing_at(hit));
}

static void sweep(struct heap_process *process, const struct probe_hit *hit)
{
	u64 size = hit->values[SPAN_OBJECT_SIZE].value, bits = 8 * hit->values[SPAN_BITS].text.size;
	size_t count = min_u64((u16)hit->values[SPAN_OBJECTS].value, bits);

	process->untracked += !count;
	for (size_t i = 0; i < count; i++)
		if (!span_bit(hit, i))
			free_object(process, hit, hit->values[SPAN_START].value + i * size, size);
}

/* Of a process. */
struct gc_state {
	u64 world_stopped_at, began_at;
	enum { GC_IDLE, GC_STARTING, GC_MARKING, GC_ENDING } phase;
};

static void emit_gc(struct heap_process *process, const struct probe_hit *hit, u64 since, u32 flags)
{
	struct allocation_output output = process->live.output;

	if (since && since <= hit->at.time)
		output.emit(output.context,
			    &(struct event){.time = hit->at.time,
					    .value = hit->at.time - since,
					    .kind = EVENT_GC,
					    .flags = flags,
					    .tid = hit->at.tid},
			    &(struct details){0});
}

/* The world stops for other things too. */
static void start_world(struct heap_process *process, struct gc_state *gc,
			const struct probe_hit *hit)
{
	if (gc->phase == GC_STARTING || gc->phase == GC_ENDING)
		emit_gc(process, hit, gc->world_stopped_at, GC_IS_PAUSE);
	if (gc->phase == GC_STARTING) {
		gc->phase = GC_MARKING;
	} else if (gc->phase == GC_ENDING) {
		emit_gc(process, hit, gc->began_at, 0);
		gc->phase = GC_IDLE;
		gc->began_at = 0;
	}
	gc->world_stopped_at = 0;
}

void decode_go_collector(struct heap_process *process, const struct probe_hit *hit)
{
	static const struct state_type gc_state = {sizeof(struct gc_state)};
	struct gc_state *gc = state_of(&process->states, &gc_state);
	struct live_allocations *live = &process->live;

	switch (hit->site->hook) {
	case HOOK_SWEPT:
		sweep(process, hit);
		break;
	case HOOK_STOPS_WORLD:
		gc->world_stopped_at = hit->at.time;
		break;
	case HOOK_STARTS_GC:
		gc->phase = GC_STARTING;
		gc->began_at = gc->world_stopped_at;
		live->gc_cycles_begun = live->gc_cycles_ended + 1;
		break;
	case HOOK_ENDS_GC:
		gc->phase = GC_ENDING;
		live->gc_cycles_begun = ++live->gc_cycles_ended;
		break;
	default:
		start_world(process, gc, hit);
	}
}
