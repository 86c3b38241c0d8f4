/* What the probes know of tasks, for whoever reads them from memory; and the reverse. */
#include "features/awaits/awaits.h"
#include "features/coroutines/coroutines.h"
#include "features/coroutines/hooks.h"
#include "os/clock.h"

/* NULL if the process has had no hits. */
static struct coroutine_engine *engine_of(struct pipeline *pipeline, u32 pid)
{
	const struct decoder_state *state = pipeline_state_of(pipeline, &coroutines_feature);
	struct hooked_process *process = map_get_pointer(&state->probed, pid);

	return process && run_has(pipeline->run, &coroutines_feature) ? &process->engine : NULL;
}

/* The stack that ends in the coroutine's own outermost frame, or 0. */
static u32 find_body(const struct catalog *catalog, u32 stack, u32 location)
{
	const char *name = frame_name(catalog, catalog_frame(catalog, location));
	u32 body = 0;

	for (; stack; stack = catalog_stack(catalog, stack).caller)
		if (is_body_of(frame_name(catalog, innermost_frame_of(catalog, stack)), name))
			body = stack;
	return body;
}

static struct found_task describe(struct catalog *catalog, const struct coroutine *coroutine)
{
	u32 location = catalog_stack(catalog, coroutine->lineage).frame;
	struct found_task task = {coroutine->id,
				  {TASK_RUNNING, location, .spawner = coroutine->spawner,
				   .labels = coroutine->labels},
				  coroutine->runtime,
				  .scale = 1};

	if (coroutine->runner)
		return task;
	task.view.state = TASK_PARKED;
	task.view.chain = coroutine->chain;
	task.view.reason =
		coroutine->woken_at ? add_reason(catalog, AWAITS_TURN, NULL) : coroutine->reason;
	task.view.awaits_tasks = coroutine->awaits_others && !coroutine->woken_at;
	return task;
}

bool visit_seen_tasks(struct pipeline *pipeline, u32 pid, const struct id_list *read_runtimes,
		      task_taker *visit, void *context)
{
	const struct coroutine_engine *engine = engine_of(pipeline, pid);
	struct catalog *catalog = pipeline->catalog;
	bool has_any = false;

	if (!engine)
		return false;
	map_for_each_pointer(const struct location, location, &engine->locations)
		has_any |= !vec_find(read, read_runtimes,
				     starts_with(catalog_string(catalog, location->runtime),
						 catalog_string(catalog, *read)));
	if (!has_any)
		return false;
	map_for_each_pointer(const struct coroutine, coroutine, &engine->coroutines) {
		if (vec_find(read, read_runtimes,
			     starts_with(catalog_string(catalog, coroutine->runtime),
					 catalog_string(catalog, *read))))
			continue;

		struct found_task task = describe(catalog, coroutine);

		visit(context, &task);
	}
	return true;
}

u32 seen_spawner(struct pipeline *pipeline, u32 pid, const struct found_task *task)
{
	const struct coroutine_engine *engine = engine_of(pipeline, pid);
	const struct coroutine *known =
		engine ? coroutines_find(engine, task->runtime, task->id) : NULL;
	const struct catalog *catalog = pipeline->catalog;

	/* The probes are behind, so the ID may have been another's. */
	return known && innermost_frame_of(catalog, known->lineage)->name ==
				       catalog_frame(catalog, task->view.location)->name
		       ? known->spawner
		       : 0;
}

/* The awaiters are as they were at its last pause. */
u32 seen_running_stack(struct pipeline *pipeline, const struct event *event)
{
	const struct coroutine_engine *engine = engine_of(pipeline, event->pid);
	const struct coroutine *coroutine = engine ? coroutines_on(engine, event->tid) : NULL;
	struct catalog *catalog = pipeline->catalog;
	u32 frames[MAX_STACK_DEPTH];

	if (!coroutine || is_read_runtime(catalog_string(catalog, coroutine->runtime)))
		return 0;

	u32 location = catalog_stack(catalog, coroutine->lineage).frame,
	    body = find_body(catalog, event->stack, location);
	u32 awaiters =
		catalog_stack(catalog, find_body(catalog, coroutine->chain, location)).caller;
	size_t depth = catalog_stack_frames(catalog, event->stack, frames),
	       first = body ? catalog_stack(catalog, body).depth - 1 : 0;

	return catalog_add_frames(catalog,
				  body ? awaiters : catalog_add_stack(catalog, awaiters, location),
				  frames + first, depth - first);
}

bool misses_older_coroutines(const struct pipeline *pipeline, const struct live_process *process)
{
	/* Without probes in it, they would never be seen to end. */
	return run_has(pipeline->run, &coroutines_feature) && !pipeline->run->is_command &&
	       process->first_seen <= pipeline->run->start_monotonic &&
	       !pipeline->options->probes.processes.count;
}

static struct coroutine_engine *engine_for(struct pipeline *pipeline, u32 pid)
{
	struct hooked_process *process =
		decoder_process_of(pipeline_state_of(pipeline, &coroutines_feature), pid);

	return &process->engine;
}

void expect_older_coroutine(struct pipeline *pipeline, u32 pid, const struct found_task *task)
{
	const struct task_view *view = &task->view;
	const char *runtime = catalog_string(pipeline->catalog, task->runtime);
	const struct coroutine_hooks *hooks = coroutine_hooks_named(runtime);

	if (!is_read_runtime(runtime) ||
	    (hooks->reads_machine_code && !machine.follows_all_runtimes))
		return;
	coroutines_expect(engine_for(pipeline, pid),
			  &(struct transition){
				  TRANSITION_PAUSED, .time = pipeline->run->start_monotonic,
				  .id = task->id, .runtime = task->runtime,
				  .location = view->location, .labels = view->labels,
				  .spawner = view->spawner,
				  .reason = hooks->has_bare_reasons
						    ? bare_reason(pipeline->catalog, view->reason)
						    : view->reason,
				  .chain = view->chain});
}

void end_older_coroutines(struct pipeline *pipeline, u32 pid)
{
	engine_for(pipeline, pid)->listed_at = monotonic_now();
}
