#include "features/coroutines/hooks.h"

#include "features/calls/hooks.h"

#define MAX_OPEN_SPANS 65536

const struct coroutine_hooks *coroutine_hooks_named(const char *name)
{
	static const struct coroutine_hooks unknown;

	for_each_coroutine_hooks(hooks)
		if (name && hooks->name && !strcmp(hooks->name, name))
			return hooks;
	return &unknown;
}

static u32 runtime_id(struct hooked_process *process, const struct probe_hit *hit)
{
	const struct coroutine_hooks *hooks = hit->site->owner;
	u64 key = (uintptr_t)hooks | 1ULL << 63;
	u32 id = map_get(&process->frames, key);

	if (!id) {
		id = catalog_add_string(process->namer->catalog, hooks->name);
		map_put(&process->frames, key, id);
	}
	return id;
}

void emit_transition(struct hooked_process *process, const struct probe_hit *hit,
		     struct transition transition)
{
	transition.time = hit->at.time;
	transition.tid = hit->at.tid;
	transition.drops = hit->at.drops;
	transition.labels = hit->labels;
	transition.runtime = transition.runtime ?: runtime_id(process, hit);
	coroutines_take(&process->engine, &transition);
	if (run_has(process->base.pipeline->run, &calls_feature))
		async_calls_take(process, hit, &transition);
}

bool find_running(struct hooked_process *process, const struct probe_hit *hit, u64 *id)
{
	return coroutines_running(&process->engine, hit->at.tid, runtime_id(process, hit), id);
}

u32 known_location(struct hooked_process *process, const struct probe_hit *hit, u64 id)
{
	return coroutines_location_of(&process->engine, runtime_id(process, hit), id);
}

struct hooked_thread *hooked_thread_of(struct hooked_process *process, const struct probe_hit *hit)
{
	return map_get_or_new(&process->threads, hit->at.tid, struct hooked_thread);
}

/* An exception has left them, or their ends were lost. */
static void drop_spans_below(struct hooked_process *process, const struct probe_hit *hit,
			     struct hooked_thread *thread, u64 cfa)
{
	while (thread->spans.count &&
	       (vec_last(&thread->spans)->cfa < cfa || thread->spans.count == MAX_OPEN_SPANS)) {
		struct open_span span = thread->spans.items[--thread->spans.count];

		emit_transition(process, hit,
				(struct transition){TRANSITION_PAUSED, .id = span.id,
						    .runtime = span.runtime});
	}
}

void begin_span(struct hooked_process *process, const struct probe_hit *hit, struct transition run)
{
	struct hooked_thread *thread = hooked_thread_of(process, hit);

	drop_spans_below(process, hit, thread, hit->at.cfa + 1);
	vec_push(&thread->spans,
		 {hit->at.cfa, run.id, runtime_id(process, hit), TRANSITION_COMPLETED});
	run.kind = TRANSITION_RUNNING;
	emit_transition(process, hit, run);
}

bool end_span(struct hooked_process *process, const struct probe_hit *hit, struct open_span *span)
{
	struct hooked_thread *thread = hooked_thread_of(process, hit);

	drop_spans_below(process, hit, thread, hit->at.cfa);
	if (!thread->spans.count || vec_last(&thread->spans)->cfa != hit->at.cfa ||
	    vec_last(&thread->spans)->runtime != runtime_id(process, hit))
		return false;
	*span = thread->spans.items[--thread->spans.count];
	return true;
}

struct open_span *innermost_span(struct hooked_process *process, const struct probe_hit *hit)
{
	struct hooked_thread *thread = hooked_thread_of(process, hit);
	struct open_span *span = thread->spans.count ? vec_last(&thread->spans) : NULL;

	return span && span->runtime == runtime_id(process, hit) ? span : NULL;
}

u32 location_named(struct hooked_process *process, struct source_frame source)
{
	struct catalog *catalog = process->namer->catalog;

	return catalog_add_frame(catalog,
				 (struct frame){.name = catalog_add_string(catalog, source.name),
						.file = catalog_add_string(catalog, source.file),
						.line = source.file ? source.line : 0});
}

u32 planned_location(struct hooked_process *process, const struct probe_hit *hit, u64 key)
{
	const struct source_frame *place = plan_location(&hit->plan->plan, key);
	u64 own_key = (uintptr_t)place | 1ULL << 63;
	u32 location = place ? map_get(&process->frames, own_key) : 0;

	if (place && !location) {
		location = location_named(process, *place);
		map_put(&process->frames, own_key, location);
	}
	return location;
}

u32 function_frame_at(struct hooked_process *process, u64 address)
{
	struct catalog *catalog = process->namer->catalog;
	struct stack stack =
		catalog_stack(catalog, namer_push_user(process->namer, 0, process->space, address));

	while (stack.caller)
		stack = catalog_stack(catalog, stack.caller);
	return stack.frame;
}

struct operand return_address_at(const struct binary *binary, u64 address)
{
	u32 rule = rule_at(binary, address);

	if (rule_kind(rule) != RULE_SP && rule_kind(rule) != RULE_BP)
		return (struct operand){OPERAND_CONSTANT};
	return (struct operand){OPERAND_MEMORY,
				rule_kind(rule) == RULE_SP ? REGISTER_SP : REGISTER_BP,
				(i32)(rule_offset(rule) - sizeof(u64))};
}

u32 frame_of_call(struct hooked_process *process, u64 return_address)
{
	if (!return_address)
		return 0;

	u32 stack = namer_push_user(process->namer, 0, process->space, return_address - 1);

	return catalog_stack(process->namer->catalog, stack).frame;
}

u32 chain_of_frames(struct catalog *catalog, const u32 *frames, size_t count)
{
	u32 chain = 0;

	for (size_t i = 0; i < count; i++) {
		struct frame frame = *catalog_frame(catalog, frames[i]);

		frame.address = 0;
		frame.flags &= ~FRAME_INLINED;
		chain = catalog_add_stack(catalog, chain, catalog_add_frame(catalog, frame));
	}
	return chain;
}
