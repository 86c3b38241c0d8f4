/* A task that holds a thread has no chain in memory, but that thread's stack shows where it is. */
#include "features/awaits/readers.h"
#include "features/waits/waits.h"

static u32 running_stack_of(struct pipeline *pipeline, const struct event *event)
{
	struct read_process *process =
		open_process(pipeline_state_of(pipeline, &awaits_feature), event->pid);

	for (size_t i = 0; process && i < process->open.count; i++) {
		struct open_reader *open = &process->open.items[i];
		u64 known = map_get(&open->running_stacks, event->stack);

		if (open->file->is_refused || !open->file->reader->running_stack)
			continue;
		if (!known) {
			known = (u64)open->file->reader->running_stack(&open->reading,
								       event->stack) +
				1;
			map_put(&open->running_stacks, event->stack, known);
		}
		if (known > 1)
			return known - 1;
	}
	return seen_running_stack(pipeline, event);
}

struct task_view running_task_of(struct pipeline *pipeline, const struct event *event)
{
	struct catalog *catalog = pipeline->catalog;
	struct task_view view = {TASK_RUNNING, .chain = running_stack_of(pipeline, event),
				 .labels = event->labels};

	if (!view.chain || event->kind != EVENT_WAIT)
		return view;

	const char *call = blocking_call(catalog, event->stack);
	auto_free char *blocks =
		xasprintf(call ? "blocks its thread (%s)" : "blocks its thread", call);

	view.reason = catalog_add_string(
		catalog, wait_kind_of(event) == WAIT_BLOCKED ? blocks : "waiting for a CPU");
	/* The reason stands for the kernel's frames, which are much the same for all. */
	while (innermost_frame_of(catalog, view.chain)->flags & FRAME_KERNEL)
		view.chain = catalog_stack(catalog, view.chain).caller;
	return view;
}
