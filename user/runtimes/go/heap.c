/* Each of Go's allocations, with its type, and the stacks of goroutines. */
#include <ctype.h>

#include "base/text.h"
#include "runtimes/go/collector.h"

#define MALLOC "runtime.mallocgc"
#define GO_TYPE_SIZE 0
#define GO_TYPE_PTR_BYTES 8

enum {
	HOOK_ALLOCATES = GC_HOOKS,
	HOOK_ALLOCATED,
	HOOK_NEEDS_STACK,
	HOOK_GOT_STACK,
	HOOK_FREES_STACK,
	HOOK_REUSES_GOROUTINE
};
enum { SIZE, TYPE, TYPE_SIZE, POINTER_BYTES };
enum { STACK_START, STACK_END }; /* the first two words of a goroutine */

static void plan_call(struct hook_planning *planning, u64 entry, int number)
{
	struct span_hooks hooks = {
		{number,
		 SITE_ON_TASK_STACK,
		 {[SIZE] = {VALUE_OF(GO_ARGUMENT_1)}, [TYPE] = {VALUE_OF(GO_ARGUMENT_2)}}},
		{number + 1, SITE_ON_TASK_STACK | TAKES_ORIGIN, {{VALUE_OF(GO_ARGUMENT_1)}}}};
	struct fetch_arg *args = hooks.begin.args;

	if (number == HOOK_ALLOCATES) {
		args[TYPE_SIZE] = (struct fetch_arg){WORD_AT(RESULT(TYPE), GO_TYPE_SIZE)};
		args[POINTER_BYTES] = (struct fetch_arg){WORD_AT(RESULT(TYPE), GO_TYPE_PTR_BYTES)};
	}
	plan_call_span(planning, entry, &hooks);
}

/*
 * From Go 1.24 mallocgc only picks one of several functions, and compiled code may call some of
 * those itself. These others are parts of them.
 */
static bool is_allocator(const char *name)
{
	return starts_with(name, MALLOC) && name[strlen(MALLOC)] &&
	       !strchr(name + strlen(MALLOC), '.') && !strstr(name, "SlowPath") &&
	       !strstr(name, "Reuse");
}

/* A goroutine that has ended keeps its stack, for whichever `go` statement takes it over. */
static void plan_reuse(struct hook_planning *planning)
{
	static const struct hook reuses = {HOOK_REUSES_GOROUTINE,
					   SITE_ON_TASK_STACK | TAKES_ORIGIN,
					   {[STACK_START] = {WORD_AT(GO_ARGUMENT_1, 0)},
					    [STACK_END] = {WORD_AT(GO_ARGUMENT_1, 8)}}};
	u64 entry = go_entry(planning->binary, "runtime.gfget");

	if (!entry)
		return;
	plan_return_hook(planning, entry, &reuses);
	plan_go_entry(planning, "runtime.gfput",
		      &(struct hook){HOOK_FREES_STACK, 0, {{WORD_AT(GO_ARGUMENT_2, 0)}}});
}

/* Beyond what its standard library does. */
static bool calls_c(const struct binary *binary)
{
	for (size_t i = 0; go_table_of(binary) && i < binary->functions->count; i++) {
		const char *name = go_table_name(binary->functions, i);

		if ((strstr(name, "._Cfunc_") || strstr(name, "._C2func_")) &&
		    !starts_with(name, "net.") && !starts_with(name, "os/user.") &&
		    !starts_with(name, "plugin.") && !starts_with(name, "runtime/"))
			return true;
	}
	return false;
}

static void plan_go_heap(struct heap_planning *planning)
{
	static const struct hidden_heap of_cgo = {
		"what its C code allocates is missing; start it with --alloc=sampled -- COMMAND, "
		"unless it is static, or use --alloc=exact"};
	struct hook_planning *hooks = &planning->hooks;

	if (planning->kind != PROBE_ALLOCATORS || !is_built_by_go(hooks->binary))
		return;
	planning->has_allocator = true;
	planning->is_refused = !known_go_release(hooks->binary);
	planning->traits.unsampled = calls_c(hooks->binary) ? &of_cgo : NULL;
	if (!planning->is_exact || !recognize_go_heap(planning))
		return;

	const struct function_table *go = hooks->binary->functions;
	size_t before = hooks->plan->targets.count;

	for (size_t i = 0; i < go->count; i++)
		if (is_allocator(go_table_name(go, i)))
			plan_call(hooks, go_table_range(go, i).start, HOOK_ALLOCATES);
	if (hooks->plan->targets.count == before)
		plan_call(hooks, go_entry(hooks->binary, MALLOC), HOOK_ALLOCATES);
	plan_call(hooks, go_table_find(go, "runtime.stackalloc").start, HOOK_NEEDS_STACK);
	plan_go_entry(hooks, "runtime.stackfree",
		      &(struct hook){HOOK_FREES_STACK, 0, {{VALUE_OF(GO_ARGUMENT_1)}}});
	plan_reuse(hooks);
	plan_sweep(hooks);
	plan_gc_phases(hooks);
}

static void deinit_map(void *map)
{
	map_deinit(map);
}

/* reflect can make types, which are then in no file. */
static u32 type_name(struct heap_process *process, const struct probe_hit *hit, u64 type)
{
	static const struct state_type names_state = {sizeof(struct map), deinit_map};
	struct map *type_names = state_of(&process->states, &names_state);
	u32 known = map_get(type_names, type);
	const struct mapping *mapping = known ? NULL : mapping_of_hit(hit);

	if (!mapping)
		return known;
	binary_load(mapping->binary);

	const struct function_table *go = go_table_of(mapping->binary);
	auto_free char *name = go ? go_type_name(go, type - load_bias(hit)) : NULL;

	known = catalog_add_string(process->namer->catalog, name ?: "[made at run time]");
	map_put(type_names, type, known);
	return known;
}

static void allocate(struct heap_process *process, const struct probe_hit *hit,
		     const struct begun_call *call)
{
	const u64 *asked = call->values;
	struct allocation allocation =
		allocation_at(hit, hit->values->value, asked[SIZE], ALLOC_IS_COLLECTED);

	/* One of the functions has handed the work to another. */
	if (!allocation.size ||
	    allocations_birth(&process->live, (struct allocation_key){allocation.address}) >=
		    call->time)
		return;
	if (asked[TYPE]) {
		allocation.origin.text = type_name(process, hit, asked[TYPE]);

		const char *name = catalog_string(process->namer->catalog, allocation.origin.text);

		if (asked[TYPE_SIZE] != allocation.size || (*name == '[' && isdigit((u8)name[1])))
			allocation.origin.flags |= ALLOC_IS_ARRAY;
	}
	allocation.origin.flags |= asked[POINTER_BYTES] ? ALLOC_HAS_POINTERS : 0;
	heap_allocate(process, &allocation);
}

/* There may have been no goroutine to reuse, or it has just been given a new stack. */
static void reuse_stack(struct heap_process *process, const struct probe_hit *hit)
{
	u64 start = hit->values[STACK_START].value, end = hit->values[STACK_END].value;
	struct allocation stack =
		allocation_at(hit, start, end - start, in_space(SPACE_TASK_STACK));

	if (hit->values[STACK_START].is_known && start && start < end &&
	    !allocations_birth(&process->live, (struct allocation_key){start, SPACE_TASK_STACK}))
		heap_allocate(process, &stack);
}

static void decode_go_heap(struct heap_process *process, const struct probe_hit *hit)
{
	struct begun_call call;

	if (hit->site->hook < GC_HOOKS) {
		decode_go_collector(process, hit);
	} else if (hit->site->hook == HOOK_FREES_STACK) {
		allocations_free(&process->live,
				 (struct allocation_key){hit->values->value, SPACE_TASK_STACK},
				 freeing_at(hit));
	} else if (hit->site->hook == HOOK_REUSES_GOROUTINE) {
		reuse_stack(process, hit);
	} else if (hit->site->probe.role == PROBE_SPAN_BEGIN) {
		begin_call(process, hit);
	} else if (!end_call(process, hit, &call)) {
		return;
	} else if (hit->site->hook == HOOK_ALLOCATED) {
		allocate(process, hit, &call);
	} else {
		struct allocation stack =
			allocation_at(hit, hit->values->value, (u32)call.values[SIZE],
				      in_space(SPACE_TASK_STACK));

		heap_allocate(process, &stack);
	}
}

extern const struct heap_hooks go_sampled_heap;

const struct heap_hooks go_heap = {
	.plan = plan_go_heap,
	.decode = decode_go_heap,
	.own_frames = (const char *const[]){"runtime.mallocgc", "runtime.profilealloc",
					    "runtime.(*mcache).", NULL},
	.library_frames =
		(const char *const[]){"runtime.", "internal/", "reflect.", "bytes.", "strings.",
				      "slices.", "maps.", "container/", "sync.(*Map)", NULL},
	.generic_functions = "runtime.newobject,runtime.makeslice,runtime.newarray",
	/* What is allocated for a goroutine, or for its wait, is kept for any other. */
	.pooling_functions = "runtime.malg,runtime.acquireSudog",
	.next = &go_sampled_heap,
};
