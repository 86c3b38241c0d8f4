#include "features/calls/open_calls.h"

/* Calls that are further apart may be on two stacks, of which only one was unwound. */
#define MAX_UNWOUND_GAP (64 * KIB)
/* In bytes, between a switch's frame address and the pointer that it saves. */
#define MAX_SAVED_REGISTERS 0x60
#define TRAMPOLINE_ALIGNMENT 4096
#define WORD sizeof(u64)

/* It lasts while it has calls, or references. */
struct shadow_stack {
	struct open_call *top;
	u32 id, references;
	u32 home_tid; /* the thread whose own it is, or 0 */
	u32 lane;     /* 0 until it needs one */
	u64 user_task, parked_at;
	bool is_orphaned; /* its calls were passed over: they are dead, or on an unknown stack */
};

struct calling_thread {
	struct shadow_stack *home, *current; /* it holds both */
};

static u64 frame_key(const struct probe_moment *at)
{
	return at->cfa + at->user_task * 0x9e3779b97f4a7c15;
}

static struct shadow_stack *add_shadow_stack(struct open_calls *calls)
{
	struct shadow_stack *shadow = NEW(struct shadow_stack);

	do
		shadow->id = ++calls->shadow_serial;
	while (map_get(&calls->shadows, shadow->id));
	map_put_pointer(&calls->shadows, shadow->id, shadow);
	return shadow;
}

static struct shadow_stack *hold(struct shadow_stack *shadow)
{
	shadow->references++;
	return shadow;
}

static void unpark(struct open_calls *calls, struct shadow_stack *shadow)
{
	if (map_get_pointer(&calls->parked, shadow->parked_at) == shadow)
		map_remove(&calls->parked, shadow->parked_at);
}

static void release(struct open_calls *calls, struct shadow_stack *shadow)
{
	if (--shadow->references || shadow->top)
		return;
	unpark(calls, shadow);
	map_remove(&calls->user_tasks, shadow->user_task);
	map_remove(&calls->shadows, shadow->id);
	free(shadow);
}

static struct calling_thread *thread_of(struct open_calls *calls, u32 tid)
{
	struct calling_thread *thread = map_get_pointer(&calls->threads, tid);

	if (!thread) {
		thread = NEW(struct calling_thread);
		thread->current = hold(thread->home = hold(add_shadow_stack(calls)));
		thread->home->home_tid = tid;
		map_put_pointer(&calls->threads, tid, thread);
	}
	return thread;
}

static void move_thread(struct open_calls *calls, struct calling_thread *thread,
			struct shadow_stack *to)
{
	struct shadow_stack *from = thread->current;

	thread->current = hold(to);
	release(calls, from);
}

static struct shadow_stack *hold_shadow_at(struct open_calls *calls, const struct probe_moment *at)
{
	if (!at->user_task) {
		struct calling_thread *thread = thread_of(calls, at->tid);

		if (thread->current->is_orphaned && !thread->current->top)
			move_thread(calls, thread, thread->home);
		return hold(thread->current);
	}

	struct shadow_stack *shadow = map_get_pointer(&calls->user_tasks, at->user_task);

	if (!shadow) {
		shadow = add_shadow_stack(calls);
		shadow->user_task = at->user_task;
		map_put_pointer(&calls->user_tasks, at->user_task, shadow);
	}
	return hold(shadow);
}

/* One in which nothing has ended after `since`. */
static u32 take_lane(struct open_calls *calls, u64 since)
{
	__auto_type queue = &calls->free_lanes;

	if (calls->first_free_lane == queue->count ||
	    queue->items[calls->first_free_lane].since > since)
		return ++calls->lane_count;

	u32 lane = queue->items[calls->first_free_lane++].lane;

	if (calls->first_free_lane > queue->count / 2) {
		queue->count -= calls->first_free_lane;
		memmove(queue->items, queue->items + calls->first_free_lane,
			queue->count * sizeof(*queue->items));
		calls->first_free_lane = 0;
	}
	return lane;
}

static void link_name(struct open_calls *calls, struct open_call *call)
{
	u64 key = pair_key(call->shadow->id, call->entry.name);

	call->same_name = map_get_pointer(&calls->by_name, key);
	map_put_pointer(&calls->by_name, key, call);
}

static void unlink_name(struct open_calls *calls, const struct open_call *call)
{
	u64 key = pair_key(call->shadow->id, call->entry.name);

	if (call->same_name)
		map_put_pointer(&calls->by_name, key, call->same_name);
	else
		map_remove(&calls->by_name, key);
}

static void push(struct open_calls *calls, struct shadow_stack *shadow, struct open_call *call)
{
	bool is_at_home = shadow->home_tid == call->entry.at.tid;

	if (!is_at_home && !shadow->lane)
		shadow->lane = take_lane(calls, call->entry.at.time);
	call->lane = is_at_home ? 0 : shadow->lane;
	call->shadow = shadow;
	call->caller = shadow->top;
	if (call->caller)
		call->caller->callee = call;
	shadow->top = call;
	link_name(calls, call);
}

static struct open_call *pop(struct open_calls *calls, struct shadow_stack *shadow, u64 time)
{
	struct open_call *call = shadow->top;

	unlink_name(calls, call);
	shadow->top = call->caller;
	if (!shadow->top && shadow->lane) {
		vec_push(&calls->free_lanes, {shadow->lane, time});
		shadow->lane = 0;
	}
	return call;
}

static bool is_at(const struct open_call *call, const struct probe_moment *at)
{
	return call && call->entry.at.cfa == at->cfa && call->entry.at.user_task == at->user_task;
}

struct open_call *open_calls_at(const struct open_calls *calls, const struct probe_moment *at)
{
	struct open_call *call = map_get_pointer(&calls->by_frame, frame_key(at));

	return is_at(call, at) ? call : NULL;
}

static void end_top(struct open_calls *calls, struct shadow_stack *shadow,
		    enum call_outcome outcome, u64 time)
{
	struct open_call *call = pop(calls, shadow, time);
	u64 duration = time - min_u64(time, call->entry.at.time), key = frame_key(&call->entry.at);
	bool is_timed = outcome != CALL_UNTIMED;

	if (call->caller) {
		call->caller->callee = NULL;
		call->caller->children_ns += is_timed ? duration : call->children_ns;
	}
	if (call->same_name)
		call->same_name->recursive_ns += is_timed ? duration : call->recursive_ns;
	if (is_at(call->caller, &call->entry.at))
		map_put_pointer(&calls->by_frame, key, call->caller);
	else
		map_remove(&calls->by_frame, key);
	calls->count--;
	calls->on_end(calls->context, call, outcome, call->entry.at.time + duration);
	free(call);
}

/* Takes `first` and the calls within it off their shadow stack. Their ends may yet come. */
static void orphan_calls(struct open_calls *calls, struct open_call *first, u64 time)
{
	if (!first)
		return;

	struct shadow_stack *from = first->shadow;
	struct open_call *caller = first->caller;

	if (from->user_task) {
		while (from->top != caller)
			end_top(calls, from, CALL_UNTIMED, time);
		return;
	}

	struct shadow_stack *orphans = add_shadow_stack(calls);

	orphans->is_orphaned = true;
	while (from->top != caller)
		pop(calls, from, time);
	if (caller)
		caller->callee = NULL;
	for (struct open_call *call = first; call; call = call->callee) {
		call->entry.is_end_probed = false;
		push(calls, orphans, call);
	}
}

/* Ends the call, and those that it follows by tail calls. */
static void end_frame(struct open_calls *calls, struct open_call *call, enum call_outcome outcome,
		      u64 time)
{
	struct shadow_stack *shadow = hold(call->shadow);
	struct probe_moment at = call->entry.at;

	orphan_calls(calls, call->callee, time);
	while (is_at(shadow->top, &at))
		end_top(calls, shadow, outcome, time);
	release(calls, shadow);
}

/* The outermost of the shadow stack's calls that are below a frame address. */
static struct open_call *first_below(const struct shadow_stack *shadow, u64 cfa)
{
	struct open_call *first = NULL;

	for (struct open_call *call = shadow->top; call && call->entry.at.cfa < cfa;
	     call = call->caller)
		first = call;
	return first;
}

/* Whether the call is still running, and has jumped to the entry. */
static bool may_have_jumped(const struct open_call *call, const struct call_entry *entry)
{
	return is_at(call, &entry->at) && call->entry.is_end_probed &&
	       call->entry.at.drops == entry->at.drops &&
	       (entry->return_address == call->entry.return_address ||
		entry->return_address % TRAMPOLINE_ALIGNMENT == 0);
}

static bool continues_call(struct open_call *call, const struct call_entry *entry)
{
	bool has_jumped = may_have_jumped(call, entry);
	bool is_loop = has_jumped && entry->is_reentered && entry->function == call->entry.function;
	bool is_within =
		call && entry->name == call->entry.name && (has_jumped || !is_at(call, &entry->at));
	bool is_cold_part = is_within && entry->is_part && !call->entry.is_part;
	/* The loader has picked one variant, so another is entered only as that one's helper. */
	bool is_helper = is_within && entry->resolver && entry->resolver == call->entry.resolver &&
			 entry->function != call->entry.function;

	if (!is_loop && !is_cold_part && !is_helper)
		return false;
	call->entry.is_part |= is_cold_part;
	call->entry.has_tail_calls |= entry->has_tail_calls;
	if (has_jumped)
		call->last_entered = entry->at.time;
	return true;
}

static struct open_call *begin(struct open_calls *calls, struct shadow_stack *shadow,
			       const struct call_entry *entry)
{
	struct open_call *call = xmalloc(sizeof(*call)),
			 *earlier = open_calls_at(calls, &entry->at);

	*call = (struct open_call){*entry, .last_entered = entry->at.time};
	if (earlier == shadow->top && may_have_jumped(earlier, entry) &&
	    earlier->entry.has_tail_calls)
		call->entry.return_address = earlier->entry.return_address;
	else if (earlier)
		end_frame(calls, earlier, CALL_UNTIMED, entry->at.time);
	push(calls, shadow, call);
	map_put_pointer(&calls->by_frame, frame_key(&entry->at), call);
	calls->count++;
	return call;
}

/* If another coroutine begins the same zone, and not from within it, the first is suspended. */
static struct open_call *suspended_zone(const struct open_calls *calls,
					const struct shadow_stack *shadow,
					const struct call_entry *entry)
{
	struct open_call *zone =
		map_get_pointer(&calls->by_name, pair_key(shadow->id, entry->name));

	if (!zone || !zone->entry.coroutine_sp || zone->entry.function != entry->function)
		return NULL;
	return zone->entry.coroutine_sp <= entry->coroutine_sp ? zone : NULL;
}

struct open_call *open_calls_enter(struct open_calls *calls, const struct call_entry *entry)
{
	struct shadow_stack *shadow = hold_shadow_at(calls, &entry->at);

	if (calls->frames_are_ordered)
		orphan_calls(calls, first_below(shadow, entry->at.cfa), entry->at.time);
	else if (entry->coroutine_sp)
		orphan_calls(calls, suspended_zone(calls, shadow, entry), entry->at.time);

	struct open_call *call =
		continues_call(shadow->top, entry) ? NULL : begin(calls, shadow, entry);

	release(calls, shadow);
	return call;
}

void open_calls_trim(struct open_calls *calls, struct open_call *call)
{
	if (calls->count <= MAX_OPEN_CALLS)
		return;

	struct shadow_stack *shadow = hold(call->shadow);

	if (is_at(call->caller, &call->entry.at))
		call->caller->last_entered = call->last_entered;
	end_top(calls, shadow, CALL_UNTIMED, call->entry.at.time);
	release(calls, shadow);
}

void open_calls_exit(struct open_calls *calls, const struct call_exit *exit)
{
	struct open_call *call = open_calls_at(calls, &exit->at);

	if (!call)
		return;

	bool is_its_end = call->entry.is_end_probed || exit->is_exclusive ||
			  exit->function == call->entry.function;
	bool is_same_call = exit->entered_at ? exit->entered_at == call->last_entered
					     : exit->at.drops == call->entry.at.drops;

	if (is_its_end && is_same_call && !exit->at.user_task)
		move_thread(calls, thread_of(calls, exit->at.tid), call->shadow);
	end_frame(calls, call, is_its_end && is_same_call ? CALL_RETURNED : CALL_UNTIMED,
		  exit->at.time);
}

/* Ends the calls above `survivor`, which may be NULL. `drops` is as of that time. */
static void end_above(struct open_calls *calls, struct shadow_stack *shadow,
		      const struct open_call *survivor, enum call_outcome outcome, u64 time,
		      u32 drops)
{
	while (shadow->top != survivor) {
		const struct call_entry *entry = &shadow->top->entry;
		bool is_certain = entry->is_end_probed && entry->at.drops == drops;

		end_top(calls, shadow, is_certain ? outcome : CALL_UNTIMED, time);
	}
}

void open_calls_unwind(struct open_calls *calls, const struct probe_moment *at)
{
	struct shadow_stack *shadow = hold_shadow_at(calls, at);
	struct open_call *first = first_below(shadow, at->cfa + 1), *far = first;
	const struct open_call *survivor = first ? first->caller : shadow->top;

	for (u64 above = at->cfa; far; above = far->entry.at.cfa, far = far->callee)
		if (!at->user_task &&
		    (u64)llabs((i64)(above - far->entry.at.cfa)) > MAX_UNWOUND_GAP)
			break;
	orphan_calls(calls, far, at->time);
	end_above(calls, shadow, survivor, CALL_UNWOUND, at->time, at->drops);
	release(calls, shadow);
}

void open_calls_switch(struct open_calls *calls, const struct probe_moment *at, u64 target)
{
	struct calling_thread *thread = thread_of(calls, at->tid);
	struct shadow_stack *next = NULL;

	unpark(calls, thread->current);
	thread->current->parked_at = at->cfa;
	map_put_pointer(&calls->parked, at->cfa, thread->current);
	for (u64 offset = 0; offset <= WORD + MAX_SAVED_REGISTERS && !next; offset += WORD)
		next = map_get_pointer(&calls->parked, target - WORD + offset);
	if (next)
		unpark(calls, next);
	move_thread(calls, thread, next ?: add_shadow_stack(calls));
}

struct open_call *open_calls_innermost(const struct open_calls *calls, u32 tid)
{
	const struct calling_thread *thread = map_get_pointer(&calls->threads, tid);

	if (!thread)
		return NULL;
	return thread->current->top ?: thread->current->is_orphaned ? thread->home->top : NULL;
}

void open_calls_rename(struct open_calls *calls, struct open_call *call, u32 name)
{
	unlink_name(calls, call);
	call->entry.name = name;
	link_name(calls, call);
}

void open_calls_end_thread(struct open_calls *calls, u32 tid, u64 time, u32 drops)
{
	struct calling_thread *thread = map_get_pointer(&calls->threads, tid);

	if (!thread)
		return;
	if (thread->current->references == 1 + (thread->current == thread->home))
		end_above(calls, thread->current, NULL, CALL_UNFINISHED, time, drops);
	thread->home->home_tid = 0;
	release(calls, thread->current);
	release(calls, thread->home);
	map_remove(&calls->threads, tid);
	free(thread);
}

void open_calls_end_all(struct open_calls *calls, enum call_outcome outcome, u64 time, u32 drops)
{
	map_for_each_pointer(struct shadow_stack, shadow, &calls->shadows)
		end_above(calls, shadow, NULL, outcome, time, drops);
	map_destroy(&calls->shadows, free);
	map_destroy(&calls->threads, free);
	map_deinit(&calls->by_frame);
	map_deinit(&calls->by_name);
	map_deinit(&calls->user_tasks);
	map_deinit(&calls->parked);
	vec_deinit(&calls->free_lanes);
	*calls = (struct open_calls){calls->on_end, calls->context, calls->frames_are_ordered};
}
