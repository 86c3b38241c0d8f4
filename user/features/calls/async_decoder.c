/* Picks what is of the timed async functions from a process's hits, and emits their calls. */
#include "base/text.h"
#include "features/calls/async_plan.h"
#include "features/calls/async_tracker.h"
#include "features/calls/calls.h"
#include "features/coroutines/hooks.h"
#include "model/own_code.h"
#include "model/runtime.h"

#define POSITION_BITS 16 /* for each of the first levels, in a link's progress */
#define MAX_LINK_DEPTH 512
#define HAS_PAUSED UINT64_MAX /* in place of a function's stack */

struct async_calls {
	struct async_tracker tracker;
	struct pipeline *pipeline;
	u32 pid;
	bool has_unseen;
	bool has_only_chains; /* the hooks that give ENDS_SEEN have been taken off */
	struct map functions; /* by the frames that name them; a name of 0 if it is not timed */
	VEC(struct chain_link) links;
	/* By when their last calls ended, which is in order. */
	VEC(struct {
		u64 free_at;
		u32 number;
	}) lanes;
};

/* The calls in a lane must not overlap. The one that was busy last leaves most room in the others.
 */
static u32 take_lane(struct async_calls *calls, const struct timed_call *call)
{
	size_t free_count = vec_count_at_most(&calls->lanes, call->began);
	u32 number =
		free_count ? calls->lanes.items[free_count - 1].number : calls->lanes.count + 1;

	if (free_count)
		memmove(calls->lanes.items + free_count - 1, calls->lanes.items + free_count,
			(calls->lanes.count-- - free_count) * sizeof(*calls->lanes.items));
	vec_push(&calls->lanes, {call->ended, number});
	return number;
}

static void emit_call(void *context, const struct timed_call *call)
{
	struct async_calls *calls = context;
	struct tracer *tracer = pipeline_state_of(calls->pipeline, &calls_feature);
	struct catalog *catalog = calls->pipeline->catalog;
	u64 duration_ns = call->ended - call->began;
	bool is_listed = duration_ns >= tracer->slower_than_ns || call->outcome == CALL_UNTIMED;
	u32 callers = is_listed ? call->callers : 0;
	struct event event = {.time = call->ended,
			      .value = duration_ns,
			      .kind = EVENT_CALL,
			      .flags = call->outcome << CALL_OUTCOME_SHIFT |
				       (callers ? STACK_COMPLETE : 0),
			      .pid = calls->pid,
			      .tid = call->tid,
			      .stack = catalog_add_stack(catalog, callers, call->function.frame),
			      .labels = call->labels};
	struct details details;

	if (call->function.ends == ENDS_SEEN && !calls->has_only_chains &&
	    !map_get(&tracer->unpaused, call->function.name))
		map_put(&tracer->unpaused, call->function.name,
			catalog_add_stack(catalog, 0, call->function.frame));
	details.present = 0;
	set_detail(&details, DETAIL_RUNNING_NS, (i64)call->running_ns);
	set_amount(&details, DETAIL_EXCESS_NS, call->excess_ns);
	if (!is_listed) {
		tracer_add_to_sum(tracer, &event, &details);
		return;
	}
	set_amount(&details, DETAIL_AWAIT_LINE, call->await_line);
	set_amount(&details, DETAIL_LANE, take_lane(calls, call));
	tracer_emit(tracer, &event, &details);
}

/* A function that has never paused would seem to be called no more. */
static void rely_on_chains(struct async_calls *calls, u64 time)
{
	struct tracer *tracer = pipeline_state_of(calls->pipeline, &calls_feature);

	calls->has_only_chains = true;
	async_tracker_lose_ends(&calls->tracker);
	map_for_each(slot, &tracer->unpaused)
		if (slot->value != HAS_PAUSED)
			tracer_take_off(tracer, slot->value, time);
	map_deinit(&tracer->unpaused);
	namer_note(&calls->pipeline->namer,
		   xstrdup("to keep within --max-overhead, only the async calls that pause were "
			   "seen; time a function that never does by itself, or see --awaits"));
}

static struct async_calls *calls_in(struct hooked_process *process, const struct probe_hit *hit)
{
	if (!process->async_calls) {
		process->async_calls = NEW(struct async_calls);
		*process->async_calls = (struct async_calls){{emit_call, process->async_calls},
							     process->base.pipeline,
							     process->base.pid};
	}
	if (!process->async_calls->has_only_chains &&
	    !site_store_has_optional(process->base.pipeline->sites, hit->at.time))
		rely_on_chains(process->async_calls, hit->at.time);
	return process->async_calls;
}

static struct async_moment moment_of(const struct probe_hit *hit)
{
	return (struct async_moment){hit->at.time, hit->at.tid, hit->at.drops, hit->labels};
}

/* NULL if the hit's runtime has no async functions that can be timed. */
static const struct async_hooks *hooks_of(const struct probe_hit *hit)
{
	for_each_runtime(runtime) {
		const struct async_hooks *hooks = hooks_for(runtime, &calls_feature);

		if (hooks && hooks->own_hooks == hit->site->owner)
			return hooks;
		for (const struct coroutine_hooks *each =
			     hooks ? hooks_for(runtime, &coroutines_feature) : NULL;
		     each; each = each->next)
			if (each == hit->site->owner)
				return hooks;
	}
	return NULL;
}

/* One that is defined within another function also goes by the rest of its name. */
static bool matches_unlisted(const char *pattern, const char *module, const char *name)
{
	const char *local = strrchr(name, '>');

	return *name != '[' &&
	       (pattern_matches_function(pattern, module, name) ||
		(local && local[1] == '.' && pattern_matches_function(pattern, module, local + 2)));
}

static bool is_wanted(struct async_calls *calls, const char *path, const char *name)
{
	struct pipeline *pipeline = calls->pipeline;
	const struct calls_options *options =
		options_of(pipeline->options->features, &calls_feature);
	const char *module = path_basename(path);
	bool has_match = false;

	vec_for_each(pattern, &options->patterns) {
		if (matches_unlisted(*pattern, module, name)) {
			site_store_note_match(pipeline->sites, *pattern);
			has_match = true;
		}
	}
	if (!has_match ||
	    vec_find(pattern, &options->excluded, matches_unlisted(*pattern, module, name)))
		return false;
	pipeline_report_unseen(pipeline, LOSS_DERIVED_CALLS, calls->pid, "");
	return true;
}

static struct async_function describe(struct async_calls *calls, const struct probe_hit *hit,
				      struct frame frame, bool is_definition)
{
	struct catalog *catalog = calls->pipeline->catalog;
	const struct plan *plan = &hit->plan->plan;
	auto_free char *name = xstrdup(frame_name(catalog, &frame));
	auto_free char *file = xstrdup(catalog_string(catalog, frame.file));
	struct source_frame unlisted = {name, file, is_definition ? frame.line : 0};
	enum seen_ends ends;
	const struct source_frame *place = find_async_function(plan, name, &ends);
	const char *module = place ? hit->plan->path : file;

	if (!place && times_unlisted(plan, hooks_of(hit)) && is_wanted(calls, file, name)) {
		place = &unlisted;
		ends = ENDS_SEEN;
	}
	if (!place)
		return (struct async_function){0};
	frame = (struct frame){.name = frame.name,
			       .module = namer_module(&calls->pipeline->namer, module, ""),
			       .file = catalog_add_string(catalog, place->file),
			       .line = place->line};
	return (struct async_function){frame.name, catalog_add_frame(catalog, frame), ends};
}

/* That of a frame, whose line may be of its definition or of any await. */
static struct async_function function_of(struct async_calls *calls, const struct probe_hit *hit,
					 u32 frame, bool is_definition)
{
	u64 key = pair_key(frame, is_definition);
	struct async_function *function = map_get_pointer(&calls->functions, key);

	if (!function) {
		function = map_get_or_new(&calls->functions, key, struct async_function);
		if (frame)
			*function = describe(calls, hit,
					     *catalog_frame(calls->pipeline->catalog, frame),
					     is_definition);
	}
	return *function;
}

/* Its own position, and then those of the calls within it. */
static u64 progress_of(const struct await_level *level, const struct await_level *end)
{
	u64 progress = 0;

	for (size_t i = 0; i < 64 / POSITION_BITS; i++) {
		bool is_within = level + i < end && level[i].depth == level->depth + i;

		end = is_within ? end : level;
		progress = progress << POSITION_BITS |
			   (is_within ? min_u64(level[i].position, (1 << POSITION_BITS) - 1) : 0);
	}
	return progress;
}

/* Without the optional hooks its calls are still seen, and no window cuts them short. */
static void note_pause(struct async_calls *calls, struct chain_link *link)
{
	struct tracer *tracer = pipeline_state_of(calls->pipeline, &calls_feature);

	map_put(&tracer->unpaused, link->function.name, HAS_PAUSED);
	site_store_offer_optional(calls->pipeline->sites);
	if (calls->has_only_chains)
		link->function.ends = ENDS_UNSEEN;
}

static void find_links(struct async_calls *calls, const struct probe_hit *hit,
		       const struct transition *pause)
{
	struct catalog *catalog = calls->pipeline->catalog;
	const struct await_level *end = pause->levels + pause->level_count, *path[MAX_LINK_DEPTH];
	size_t depth = 0;

	for (const struct await_level *level = pause->levels; level < end; level++) {
		struct chain_link link = {function_of(calls, hit, level->frame, false),
					  .instance = level->instance};

		depth = min_u64(min_u64(depth, level->depth), MAX_LINK_DEPTH - 1);
		for (size_t i = 0; link.function.name && i < depth; i++) {
			link.context = (link.context + path[i]->instance) * 0x9e3779b97f4a7c15 +
				       path[i]->position;
			link.callers = catalog_add_stack(catalog, link.callers, path[i]->frame);
		}
		path[depth++] = level;
		if (!link.function.name)
			continue;
		if (link.function.ends == ENDS_SEEN && !level->may_be_generator)
			note_pause(calls, &link);
		link.is_handler = link.function.ends != ENDS_SEEN && link.callers &&
				  !innermost_own(catalog, link.callers) &&
				  is_own_frame(catalog, catalog_frame(catalog, level->frame));
		link.progress = progress_of(level, end);
		link.line = catalog_frame(catalog, level->frame)->line;
		vec_push(&calls->links, link);
	}
}

static struct async_chain chain_of(struct async_calls *calls, const struct probe_hit *hit,
				   const struct transition *pause)
{
	bool is_whole = (pause->level_count || pause->reason) && !(pause->flags & LACKS_LEVELS);

	calls->links.count = 0;
	if (pause->level_count)
		find_links(calls, hit, pause);
	return (struct async_chain){calls->links.items, calls->links.count, is_whole};
}

void async_calls_take(struct hooked_process *process, const struct probe_hit *hit,
		      const struct transition *change)
{
	const struct async_hooks *hooks = hooks_of(hit);

	if (!hooks)
		return;

	struct async_calls *calls = calls_in(process, hit);
	struct async_tracker *tracker = &calls->tracker;
	struct async_moment at = moment_of(hit);
	struct async_function function = {0};
	bool follows_chains = hooks != &calls_are_coroutines;
	u64 id = change->id + change->runtime * 0x9e3779b97f4a7c15;

	if (!follows_chains && process->unseen && !calls->has_unseen) {
		calls->has_unseen = true;
		pipeline_report_unseen(calls->pipeline, LOSS_UNSEEN_CALLS, calls->pid,
				       process->unseen);
	}
	/* Where each call is a coroutine, the compiler may hide its first run within its caller. */
	if (change->kind == (follows_chains ? TRANSITION_RUNNING : TRANSITION_CREATED))
		function = function_of(
			calls, hit,
			coroutines_location_of(&process->engine, change->runtime, change->id),
			true);
	if (change->kind == TRANSITION_CREATED)
		async_task_create(tracker, id, function, &at);
	else if (change->kind == TRANSITION_RUNNING)
		async_task_run(tracker, id, function, change->flags & STARTS_CREATION, &at);
	else if (change->kind == TRANSITION_PAUSED)
		async_task_pause(tracker, id,
				 follows_chains ? chain_of(calls, hit, change)
						: (struct async_chain){0},
				 &at);
	else if (change->kind >= TRANSITION_COMPLETED && change->kind <= TRANSITION_CANCELLED)
		async_task_end(tracker, id,
			       change->kind == TRANSITION_COMPLETED ? CALL_RETURNED : CALL_UNWOUND,
			       &at);
}

void emit_async_step(struct hooked_process *process, const struct probe_hit *hit,
		     enum async_step step, u32 location, u64 instance)
{
	struct async_calls *calls = calls_in(process, hit);
	struct async_tracker *tracker = &calls->tracker;
	struct async_function function = function_of(calls, hit, location, true);
	struct async_moment at = moment_of(hit);

	if (hit->site->is_optional && calls->has_only_chains)
		return;
	if (step == ASYNC_MADE)
		async_call_make(tracker, function, instance, &at);
	else if (step == ASYNC_STARTS || step == ASYNC_RESUMES)
		async_poll_begin(tracker, function, instance, step == ASYNC_STARTS, &at);
	else if (step == ASYNC_SUSPENDS)
		async_poll_end(tracker, function, instance, &at);
	else
		async_call_end(tracker, function, instance,
			       step == ASYNC_UNWOUND ? CALL_UNWOUND : CALL_RETURNED,
			       step == ASYNC_RETURNS, &at);
}

void async_calls_end(struct hooked_process *process, enum end_cause cause, u64 time)
{
	struct async_calls *calls = process->async_calls;

	if (!calls)
		return;
	async_tracker_end_all(&calls->tracker, outcome_of_end(cause),
			      &(struct async_moment){time, .drops = calls->pipeline->probe_drops});
	map_destroy(&calls->functions, free);
	vec_deinit(&calls->links);
	vec_deinit(&calls->lanes);
	free(calls);
}
