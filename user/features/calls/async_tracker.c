#include "features/calls/async_tracker.h"

#define MAX_NESTED_TASKS 1024
#define MAX_BIRTHS 65536 /* that one run has made and not ended */

/* Time on a thread. */
struct run_clock {
	u64 ran_ns;
	u64 since; /* it last started or stopped */
	bool is_running;
};

struct async_call {
	struct timed_call timed;
	u64 instance; /* 0 for a task's own call, until that is seen in another way */
	struct async_task *task;
	size_t index;		/* among the task's calls */
	u64 clock_at_start;	/* the task's */
	struct run_clock polls; /* if it is polled, in place of that */
	u64 context, progress, longest_wait_ns;
	u64 seen_at_pause; /* the number of its task's last pause that had it in the chain, or 0 */
	u32 line, drops;
	bool is_polled, is_whole_task;
	bool was_made; /* a probe saw that, and would see a later call made in its place */
	bool is_older; /* than the probes, so it does not count */
	bool is_untimed;
};

struct async_task {
	struct run_clock clock;
	u64 pauses;
	u32 tid, drops; /* as of its last change */
	bool is_new;	/* its creation was seen */
	bool has_run, may_set_up, knows_chain;
	VEC(struct async_call *) calls;
	/* Within the current run. */
	struct map births;	 /* the times */
	VEC(u32) ended_as_tasks; /* functions whose calls it made, and that count already */
};

typedef VEC(struct async_task *) task_stack;

static u64 clock_at(const struct run_clock *clock, u64 time)
{
	return clock->ran_ns + (clock->is_running ? time - min_u64(time, clock->since) : 0);
}

static void set_clock(struct run_clock *clock, bool is_running, u64 time)
{
	*clock = (struct run_clock){clock_at(clock, time), time, is_running};
}

/* A future and the one that it awaits can be at the same address. */
static u64 key_of(u32 name, u64 instance)
{
	return instance + name * 0x9e3779b97f4a7c15;
}

static struct async_call *find_call(const struct async_tracker *tracker, u32 name, u64 instance)
{
	return map_get_pointer(&tracker->calls, key_of(name, instance));
}

static struct async_task *task_on(const struct async_tracker *tracker, u32 tid)
{
	const task_stack *running = map_get_pointer(&tracker->threads, tid);

	return running && running->count ? *vec_last(running) : NULL;
}

/* `task` may be NULL. */
static void move_call(struct async_call *call, struct async_task *task)
{
	if (call->task == task)
		return;
	if (call->task) {
		struct async_call *last = call->task->calls.items[--call->task->calls.count];

		call->task->calls.items[call->index] = last;
		last->index = call->index;
	}
	call->task = task;
	call->seen_at_pause = 0;
	if (task) {
		call->index = task->calls.count;
		vec_push(&task->calls, call);
	}
}

static struct async_call *begin_call(struct async_task *task, struct async_function function,
				     u64 time, const struct async_moment *at)
{
	struct async_call *call = NEW(struct async_call);

	call->timed = (struct timed_call){function, .began = time, .tid = at->tid};
	call->clock_at_start = task ? clock_at(&task->clock, time) : 0;
	call->drops = at->drops;
	move_call(call, task);
	return call;
}

static void note_wait(struct async_call *call, const struct run_clock *clock, u64 time)
{
	u64 wait_ns = clock->is_running ? 0 : time - min_u64(time, clock->since);

	if (wait_ns > call->longest_wait_ns) {
		call->longest_wait_ns = wait_ns;
		call->timed.await_line = call->line;
	}
}

static void end_call(struct async_tracker *tracker, struct async_call *call,
		     enum call_outcome outcome, const struct async_moment *at)
{
	struct timed_call *timed = &call->timed;
	const struct run_clock *clock =
		call->is_polled || !call->task ? &call->polls : &call->task->clock;
	u64 ran_ns = clock_at(clock, at->time);

	note_wait(call, call->task ? &call->task->clock : clock, at->time);
	timed->outcome = call->is_untimed || call->drops != at->drops ? CALL_UNTIMED : outcome;
	timed->ended = max_u64(at->time, timed->began);
	timed->running_ns = min_u64(ran_ns - min_u64(ran_ns, call->clock_at_start),
				    timed->ended - timed->began);
	timed->excess_ns = min_u64(timed->excess_ns, timed->ended - timed->began);
	timed->labels = timed->labels ?: at->labels;
	if (!call->is_older)
		tracker->on_end(tracker->context, timed);
	if (call->instance)
		map_remove(&tracker->calls, key_of(timed->function.name, call->instance));
	move_call(call, NULL);
	free(call);
}

/* It has ended where no probe is, and so at some time in its task's current run. */
static void end_unseen(struct async_tracker *tracker, struct async_call *call,
		       enum call_outcome outcome, const struct async_moment *at)
{
	const struct run_clock *clock = call->task ? &call->task->clock : NULL;
	bool was_dropped =
		call->is_polled || (call->instance && call->timed.function.ends == RETURNS_SEEN);

	if (!call->is_whole_task && clock) {
		/* Such as a generator, which no probe has seen made or freed. */
		bool is_no_call = call->timed.function.ends == ENDS_SEEN && !call->was_made;

		call->timed.excess_ns += clock_at(clock, at->time) - clock->ran_ns;
		call->is_untimed |= !call->task->knows_chain || is_no_call;
	}
	end_call(tracker, call, was_dropped ? CALL_UNWOUND : outcome, at);
}

/* Returns false if there are too many, and the call is gone. */
static bool set_instance(struct async_tracker *tracker, struct async_call *call, u64 instance,
			 const struct async_moment *at)
{
	if (tracker->calls.count == MAX_OPEN_CALLS) {
		end_call(tracker, call, CALL_UNTIMED, at);
		return false;
	}
	call->instance = instance;
	map_put_pointer(&tracker->calls, key_of(call->timed.function.name, instance), call);
	return true;
}

/* The task's own call, if that is of this function and has no instance yet. */
static struct async_call *find_whole_task(const struct async_task *task, u32 name)
{
	struct async_call *call = task && task->calls.count ? *task->calls.items : NULL;

	return call && !call->instance && call->timed.function.name == name ? call : NULL;
}

/* When this run has made that call, or 0. */
static u64 take_birth(struct async_task *task, u32 name, u64 instance)
{
	u64 key = map_get(&task->births, instance) ? instance : key_of(name, instance);
	u64 time = map_get(&task->births, key);

	map_remove(&task->births, key);
	return time;
}

static void stop_task(struct async_tracker *tracker, struct async_task *task, u64 time)
{
	task_stack *running = map_get_pointer(&tracker->threads, task->tid);

	if (task->clock.is_running)
		vec_keep_if(each, running, *each != task);
	set_clock(&task->clock, false, time);
	map_deinit(&task->births);
	vec_deinit(&task->ended_as_tasks);
}

static void remove_task(struct async_tracker *tracker, u64 id, struct async_task *task)
{
	stop_task(tracker, task, 0);
	map_remove(&tracker->tasks, id);
	vec_deinit(&task->calls);
	free(task);
}

static void end_calls(struct async_tracker *tracker, struct async_task *task,
		      enum call_outcome outcome, const struct async_moment *at)
{
	while (task->calls.count)
		end_call(tracker, *vec_last(&task->calls), outcome, at);
}

/* NULL if there are too many. */
static struct async_task *task_for(struct async_tracker *tracker, u64 id)
{
	return tracker->tasks.count < MAX_OPEN_CALLS
		       ? map_get_or_new(&tracker->tasks, id, struct async_task)
		       : map_get_pointer(&tracker->tasks, id);
}

static void begin_whole_task(struct async_task *task, struct async_function function,
			     const struct async_moment *at)
{
	if (function.name && !task->calls.count)
		begin_call(task, function, at->time, at)->is_whole_task = true;
}

void async_task_create(struct async_tracker *tracker, u64 id, struct async_function function,
		       const struct async_moment *at)
{
	struct async_task *task = map_get_pointer(&tracker->tasks, id);

	if (task) {
		end_calls(tracker, task, CALL_UNTIMED, at);
		remove_task(tracker, id, task);
	}
	task = task_for(tracker, id);
	if (!task)
		return;
	*task = (struct async_task){
		{.since = at->time}, .drops = at->drops, .is_new = true, .knows_chain = true};
	begin_whole_task(task, function, at);
}

void async_task_run(struct async_tracker *tracker, u64 id, struct async_function function,
		    bool may_set_up, const struct async_moment *at)
{
	struct async_task *task = task_for(tracker, id);
	task_stack *running = map_get_or_new(&tracker->threads, at->tid, task_stack);

	if (!task)
		return;
	/* Another thread can resume it before the first has reported the pause. */
	if (task->clock.is_running) {
		stop_task(tracker, task, at->time);
		task->knows_chain = false;
	}
	if (running->count == MAX_NESTED_TASKS)
		stop_task(tracker, *running->items, at->time);
	vec_for_each(call, &task->calls)
		note_wait(*call, &task->clock, at->time);
	vec_push(running, task);
	set_clock(&task->clock, true, at->time);
	task->tid = at->tid;
	task->may_set_up = may_set_up;
	if (task->is_new && !task->has_run) {
		begin_whole_task(task, function, at);
		if (task->calls.count)
			task->calls.items[0]->drops = task->drops;
	}
}

/* Of a call that is first seen in a run of its task. `born` is as from take_birth(). */
static struct async_call *begin_in_run(struct async_task *task, struct async_function function,
				       u64 born, const struct async_moment *at)
{
	struct async_call *call = begin_call(task, function, born ?: task->clock.since, at);

	call->was_made = born;
	call->drops = task->drops;
	if (born)
		return call;
	call->timed.excess_ns = at->time - min_u64(at->time, task->clock.since);
	call->is_untimed = !task->knows_chain;
	call->is_older = !task->knows_chain && !task->is_new;
	return call;
}

/* Whether probes would have seen a later call take its place. */
static bool is_followed(const struct async_call *call)
{
	return call->is_polled || call->is_whole_task || call->was_made ||
	       call->timed.function.ends == ENDS_SEEN;
}

static void take_link(struct async_tracker *tracker, struct async_task *task,
		      const struct chain_link *link, const struct async_moment *at)
{
	u32 name = link->function.name;
	struct async_call *call = find_call(tracker, name, link->instance);
	u64 born = take_birth(task, name, link->instance);

	if (call && !call->is_polled &&
	    (call->task != task || born ||
	     (!is_followed(call) && call->context != link->context))) {
		call->is_untimed |= call->task != task;
		end_unseen(tracker, call, CALL_RETURNED, at);
		call = NULL;
	}
	/* This may be a loop or a needless wake-up within one call, or else the next call. */
	if (call && !is_followed(call) && link->progress <= call->progress) {
		call->is_untimed |= !link->is_handler;
		call->timed.excess_ns = at->time - min_u64(at->time, call->timed.began);
	}
	if (!call) {
		call = find_whole_task(task, name) ?: begin_in_run(task, link->function, born, at);
		if (!set_instance(tracker, call, link->instance, at))
			return;
	}
	move_call(call, task);
	call->context = link->context;
	call->progress = link->progress;
	call->line = link->line;
	call->seen_at_pause = task->pauses;
	call->timed.callers = link->callers;
	call->timed.labels = call->timed.labels ?: at->labels;
}

static void take_chain(struct async_tracker *tracker, struct async_task *task,
		       struct async_chain chain, const struct async_moment *at)
{
	task->pauses++;
	for (size_t i = 0; i < chain.count; i++)
		if (chain.links[i].instance)
			take_link(tracker, task, &chain.links[i], at);
	for (size_t i = chain.is_whole ? task->calls.count : 0; i--;) {
		struct async_call *call = task->calls.items[i];

		if (!call->is_whole_task && call->seen_at_pause &&
		    call->seen_at_pause != task->pauses)
			end_unseen(tracker, call, CALL_RETURNED, at);
	}
}

void async_task_pause(struct async_tracker *tracker, u64 id, struct async_chain chain,
		      const struct async_moment *at)
{
	struct async_task *task = map_get_pointer(&tracker->tasks, id);

	if (!task || !task->clock.is_running || task->tid != at->tid)
		return;
	if (task->may_set_up && !task->has_run && !chain.is_whole && !chain.count) {
		vec_for_each(call, &task->calls)
			(*call)->is_older = true;
		end_calls(tracker, task, CALL_UNTIMED, at);
	} else {
		take_chain(tracker, task, chain, at);
		task->knows_chain = chain.is_whole;
		task->has_run = true;
	}
	stop_task(tracker, task, at->time);
	task->drops = at->drops;
}

void async_task_end(struct async_tracker *tracker, u64 id, enum call_outcome outcome,
		    const struct async_moment *at)
{
	struct async_task *task = map_get_pointer(&tracker->tasks, id);
	u32 eager = 0;

	if (!task)
		return;
	while (task->calls.count) {
		struct async_call *call = *vec_last(&task->calls);

		eager = call->is_whole_task && !task->has_run ? call->timed.function.name : eager;
		end_unseen(tracker, call, outcome, at);
	}
	remove_task(tracker, id, task);

	struct async_task *creator = task_on(tracker, at->tid);

	if (eager && creator && creator->ended_as_tasks.count < creator->births.count)
		vec_push(&creator->ended_as_tasks, eager);
}

void async_poll_begin(struct async_tracker *tracker, struct async_function function, u64 instance,
		      bool is_first, const struct async_moment *at)
{
	struct async_task *task = task_on(tracker, at->tid);
	struct async_call *call = find_call(tracker, function.name, instance);

	if (!instance || !function.name)
		return;
	if (is_first) {
		/* It was dropped where no probe is. */
		if (call && task && call->task == task && call->seen_at_pause)
			end_unseen(tracker, call, CALL_UNWOUND, at);
		else if (call)
			end_call(tracker, call, CALL_UNTIMED, at);
		call = find_whole_task(task, function.name) ?: begin_call(task, function, 0, at);
		call->timed.began = at->time;
		call->clock_at_start = 0;
		call->is_polled = true;
		if (!set_instance(tracker, call, instance, at))
			return;
	}
	if (!call || !call->is_polled)
		return;
	move_call(call, task);
	set_clock(&call->polls, true, at->time);
}

void async_poll_end(struct async_tracker *tracker, struct async_function function, u64 instance,
		    const struct async_moment *at)
{
	struct async_call *call = find_call(tracker, function.name, instance);

	if (!call)
		return;
	set_clock(&call->polls, false, at->time);
	call->timed.labels = call->timed.labels ?: at->labels;
}

void async_call_make(struct async_tracker *tracker, struct async_function function, u64 instance,
		     const struct async_moment *at)
{
	struct async_task *task = task_on(tracker, at->tid);
	struct async_call *earlier = find_call(tracker, function.name, instance);

	if (earlier) {
		earlier->is_untimed |= earlier->task != task;
		end_unseen(tracker, earlier, CALL_RETURNED, at);
	}
	if (task && task->births.count < MAX_BIRTHS)
		map_put(&task->births, key_of(function.name, instance), at->time);
}

static bool has_counted(struct async_task *task, u32 name)
{
	u32 *counted = vec_find(each, &task->ended_as_tasks, *each == name);

	if (counted)
		*counted = task->ended_as_tasks.items[--task->ended_as_tasks.count];
	return counted;
}

/* NULL if it does not count. */
static struct async_call *begin_unpaused(struct async_task *task, struct async_function function,
					 u64 instance, bool has_run, const struct async_moment *at)
{
	u64 born = take_birth(task, function.name, instance);
	struct async_call *call = born || !has_run ? NULL : find_whole_task(task, function.name);

	if (call || !function.name || (born ? has_counted(task, function.name) : !has_run))
		return call;
	call = begin_in_run(task, function, born, at);
	/* It may have been paused within something that hides it from the chain. */
	call->is_untimed |= !born && task->has_run;
	return call;
}

void async_call_end(struct async_tracker *tracker, struct async_function function, u64 instance,
		    enum call_outcome outcome, bool has_run, const struct async_moment *at)
{
	struct async_task *task = task_on(tracker, at->tid);
	struct async_call *call = find_call(tracker, function.name, instance);

	if (!call && task)
		call = begin_unpaused(task, function, instance, has_run, at);
	if (!call)
		return;
	call->timed.function = function;
	end_call(tracker, call, outcome, at);
}

void async_tracker_lose_ends(struct async_tracker *tracker)
{
	map_for_each_pointer(struct async_call, call, &tracker->calls) {
		if (call->was_made && call->timed.function.ends == ENDS_SEEN) {
			call->timed.function.ends = ENDS_UNSEEN;
			call->was_made = false;
		}
	}
	map_for_each_pointer(struct async_task, task, &tracker->tasks)
		map_deinit(&task->births);
}

static int compare_beginnings(const void *left, const void *right)
{
	const struct async_call *a = *(void *const *)left, *b = *(void *const *)right;

	return COMPARE(a->timed.began, b->timed.began);
}

void async_tracker_end_all(struct async_tracker *tracker, enum call_outcome outcome,
			   const struct async_moment *at)
{
	auto_vec VEC(struct async_call *) open = {0};

	map_for_each_pointer(struct async_call, call, &tracker->calls)
		vec_push(&open, call);
	map_for_each_pointer(struct async_task, task, &tracker->tasks)
		vec_for_each(call, &task->calls)
			if (!(*call)->instance)
				vec_push(&open, *call);
	vec_sort(&open, compare_beginnings);
	vec_for_each(call, &open)
		end_call(tracker, *call, outcome, at);
	map_for_each_pointer(struct async_task, task, &tracker->tasks) {
		stop_task(tracker, task, 0);
		vec_deinit(&task->calls);
	}
	map_for_each_pointer(task_stack, running, &tracker->threads)
		vec_deinit(running);
	map_destroy(&tracker->tasks, free);
	map_destroy(&tracker->threads, free);
	map_deinit(&tracker->calls);
}
