/*
 * Who waits for whom. A future knows only its callbacks, so the way up from a task leads through
 * those, and through the futures that gather() and its like complete from theirs.
 */
#include <fnmatch.h>

#include "runtimes/python/tasks.h"

#define MAX_NESTING 4
#define MAX_CALLBACKS 16
#define MAX_CHILDREN 4096 /* that are looked at */

#define FUTURE_CALLBACKS 40 /* those after the first */
#define METHOD_FUNCTION 16
#define METHOD_SELF 24 /* in one that is built in, too */
#define PARTIAL_FUNCTION 16
#define PARTIAL_ARGUMENTS 24

struct search {
	const struct python_build *build;
	u64 bias;
	struct remote *remote;
	u64 children; /* so far */
};

/* Of the type in C from which a class derives. */
static u64 base_size(struct remote *remote, u64 type)
{
	for (int i = 0;
	     i < MAX_PYTHON_BASES && !(remote_word(remote, type + TYPE_FLAGS) & TYPE_IS_IMMUTABLE);
	     i++)
		type = remote_word(remote, type + TYPE_BASE);
	return remote_word(remote, type + TYPE_SIZE);
}

static struct future read_python_future(struct remote *remote, u64 address)
{
	struct future future = {address};

	if (!remote_attribute(remote, address, "_loop") ||
	    !remote_attribute(remote, address, "_callbacks"))
		return future;

	/* Until it changes, the state is its class's. */
	u64 state = remote_attribute(remote, address, "_state");
	u64 waiter = remote_attribute(remote, address, "_fut_waiter");

	future.is_pending = !state || remote_is_text(remote, state, "PENDING");
	future.coroutine = remote_attribute(remote, address, "_coro");
	future.is_task = future.coroutine;
	future.waiter = waiter == remote->none ? 0 : waiter;
	return future;
}

struct future read_future(struct remote *remote, u64 address)
{
	const struct python_layout *layout = remote->layout;
	struct future future = {address, .is_in_c = true};
	u8 copy[UINT8_MAX];

	/* One that has been freed keeps all but its references. */
	if (!address || !remote_word(remote, address))
		return (struct future){address};

	u64 size = base_size(remote, remote_type(remote, address));

	if (size != layout->task_size && size != layout->future_size)
		return read_python_future(remote, address);

	struct bytes object = bytes_of(copy, remote_read(remote, copy, size, address) ? size : 0);

	future.is_task = size == layout->task_size;
	future.is_pending = object.size && bytes_uint_at(object, layout->future_state,
							 sizeof(u32)) == PYTHON_PENDING;
	future.coroutine = bytes_uint_at(object, layout->coroutine, sizeof(u64));
	future.waiter = bytes_uint_at(object, TASK_WAITER(layout), sizeof(u64));
	return future;
}

/* All but a first in C are in pairs with their contexts. */
u64 callback_at(struct remote *remote, const struct future *future, u64 index)
{
	u64 first = future->is_in_c ? remote_word(remote, future->address + FUTURE_CALLBACK) : 0;

	if (first && !index)
		return first;

	u64 list = future->is_in_c ? remote_word(remote, future->address + FUTURE_CALLBACKS)
				   : remote_attribute(remote, future->address, "_callbacks");
	u64 pair = remote_array_at(remote, remote_array(remote, list), index - !!first);

	return remote_array_at(remote, remote_array(remote, pair), 0);
}

static bool is_of_type(const struct search *search, u64 object, u64 type)
{
	return remote_type(search->remote, object) == type + search->bias;
}

static bool is_function(const struct search *search, u64 object, const char *name)
{
	return is_of_type(search, object, search->build->function_type) &&
	       remote_is_text(search->remote, remote_word(search->remote, object + FUNCTION_NAME),
			      name);
}

/* The task that a callback wakes, or the future that it helps to complete; or any object, or 0. */
static u64 target_of(const struct search *search, u64 callback)
{
	static const struct {
		const char *function, *variable, *attribute;
	} closures[] = {
		{"gather.<locals>._done_callback", "outer"},
		{"_wait.<locals>._on_completion", "waiter"},
		{"shield.<locals>._inner_done_callback", "outer"},
		{"TaskGroup._spawn.<locals>.task_done", "self", "_on_completed_fut"}, /* anyio's */
	};
	struct remote *remote = search->remote;

	if (is_of_type(search, callback, search->build->builtin_type))
		return remote_word(remote, callback + METHOD_SELF);
	if (is_of_type(search, callback, search->build->method_type)) {
		u64 function = remote_word(remote, callback + METHOD_FUNCTION);
		u64 self = remote_word(remote, callback + METHOD_SELF);

		if (is_function(search, function, "TaskGroup._on_task_done"))
			return remote_attribute(remote, self, "_on_completed_fut");
		return is_function(search, function, "Task.__wakeup") ? self : 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(closures); i++) {
		if (!is_function(search, callback, closures[i].function))
			continue;

		u64 value = remote_free_variable(remote, callback, closures[i].variable);

		return closures[i].attribute
			       ? remote_attribute(remote, value, closures[i].attribute)
			       : value;
	}
	if (!remote_is_of_class(remote, callback, "functools.partial") ||
	    !is_function(search, remote_word(remote, callback + PARTIAL_FUNCTION),
			 "_release_waiter"))
		return 0;
	return remote_array_at(
		remote, remote_array(remote, remote_word(remote, callback + PARTIAL_ARGUMENTS)), 0);
}

static u64 awaiter_of(const struct search *search, const struct future *future, int nesting)
{
	for (u64 i = 0, callback;
	     i < MAX_CALLBACKS && (callback = callback_at(search->remote, future, i)); i++) {
		struct future target = read_future(search->remote, target_of(search, callback));
		u64 awaiter = 0;

		if (!target.is_pending)
			continue;
		if (target.is_task)
			awaiter = target.waiter == future->address ? target.address : 0;
		else if (nesting < MAX_NESTING)
			awaiter = awaiter_of(search, &target, nesting + 1);
		if (awaiter)
			return awaiter;
	}
	return 0;
}

u64 find_awaiter(struct task_reading *reading, struct remote *remote, const struct future *future)
{
	return awaiter_of(&(struct search){reading->file, reading->bias, remote}, future, 0);
}

/* Whether the future is, or stands for, a task whose awaiter is `parent`. */
static bool leads_to_child(struct search *search, u64 address, u64 parent, int nesting)
{
	struct remote *remote = search->remote;
	struct future future = read_future(remote, address);

	search->children++;
	if (!future.is_pending || nesting > MAX_NESTING)
		return false;
	if (future.is_task)
		return awaiter_of(search, &future, 0) == parent;

	u64 callback = callback_at(remote, &future, 0);

	if (is_function(search, callback, "shield.<locals>._outer_done_callback"))
		return leads_to_child(search, remote_free_variable(remote, callback, "inner"),
				      parent, nesting + 1);
	if (!remote_is_of_class(remote, address, "_GatheringFuture"))
		return false;

	struct remote_array children =
		remote_array(remote, remote_attribute(remote, address, "_children"));

	/* The last to start are the likeliest to be left. */
	while (children.count && search->children < MAX_CHILDREN) {
		if (leads_to_child(search, remote_array_at(remote, children, children.count - 1),
				   parent, nesting + 1))
			return true;
		children.count--;
	}
	return false;
}

static bool has_child_in(struct search *search, u64 object, u64 parent)
{
	struct remote *remote = search->remote;
	struct remote_set set = remote_set(remote, object);

	/* A set that has shrunk can have a large table. To give up on it is no failure. */
	set.end = min_u64(set.end, READS_FOR_TASK / 4);
	for (u64 member;
	     search->children < MAX_CHILDREN && (member = remote_set_next(remote, &set));)
		if (leads_to_child(search, member, parent, 1))
			return true;
	return false;
}

bool awaits_tasks(struct task_reading *reading, struct remote *remote, const struct future *task,
		  struct waiting_frame frame)
{
	struct search search = {reading->file, reading->bias, remote};

	if (leads_to_child(&search, task->waiter, task->address, 0))
		return true;
	if (!strcmp(frame.name, "wait_for") || !strcmp(frame.name, "_cancel_and_wait"))
		return leads_to_child(&search,
				      remote_local(remote, frame.code, frame.locals, "fut"),
				      task->address, 1);
	if (!strcmp(frame.name, "_wait"))
		return has_child_in(&search, remote_local(remote, frame.code, frame.locals, "fs"),
				    task->address);
	if (fnmatch("TaskGroup._*aexit*", frame.name, 0))
		return false;

	u64 group = remote_local(remote, frame.code, frame.locals, "self");

	return has_child_in(&search, remote_attribute(remote, group, "_tasks"), task->address);
}
