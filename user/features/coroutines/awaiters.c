/* Who awaits whom, where each async call is a coroutine of its own. A chain follows from that. */
#include "features/awaits/hooks.h"
#include "features/coroutines/hooks.h"

/* For one change. A recursion that is deeper or wider keeps the chains that it had. */
#define MAX_RESTATED 4096

struct awaiter {
	u64 id;
	u64 parent;	       /* the one that awaits it, or 0 */
	address_list children; /* since it last resumed. Some may have ended */
	u32 runner;	       /* the thread, or 0 */
	u32 frame;	       /* of its await; 0 unless it has been seen to pause */
	u32 chain, reason, drops;
};

static void destroy_awaiter(struct awaiter *awaiter)
{
	vec_deinit(&awaiter->children);
	free(awaiter);
}

static void deinit_awaiters(void *awaiters)
{
	map_destroy((struct map *)awaiters, destroy_awaiter);
}

static struct map *awaiters_of(struct hooked_process *process)
{
	static const struct state_type type = {sizeof(struct map), deinit_awaiters};

	return state_of(&process->states, &type);
}

static struct awaiter *find(struct hooked_process *process, u64 id)
{
	return id ? map_get_pointer(awaiters_of(process), id) : NULL;
}

static struct awaiter *add(struct hooked_process *process, u64 id)
{
	struct awaiter *awaiter = map_get_or_new(awaiters_of(process), id, struct awaiter);

	awaiter->id = id;
	return awaiter;
}

/* NULL if that one has ended, or is another's by now. */
static struct awaiter *child_of(struct hooked_process *process, const struct awaiter *parent,
				u64 id)
{
	struct awaiter *child = find(process, id);

	return child && child->parent == parent->id ? child : NULL;
}

/* After a loss, it may have gone on unseen. */
static bool is_paused(const struct awaiter *awaiter, const struct probe_hit *hit)
{
	return awaiter && awaiter->frame && awaiter->drops == hit->at.drops;
}

static u32 chain_of(struct hooked_process *process, const struct probe_hit *hit,
		    const struct awaiter *awaiter)
{
	struct catalog *catalog = process->namer->catalog;
	const struct awaiter *parent = find(process, awaiter->parent);
	u32 outer = is_paused(parent, hit) ? parent->chain : 0;

	if (outer &&
	    (catalog_stack(catalog, outer).depth >= MAX_CHAIN_DEPTH || catalog_is_full(catalog)))
		outer = catalog_add_mark(catalog, 0, "[cut]");
	return catalog_add_stack(catalog, outer, awaiter->frame);
}

static void emit_pause(struct hooked_process *process, const struct probe_hit *hit,
		       struct awaiter *awaiter, u32 flags)
{
	bool has_child = vec_find(id, &awaiter->children, child_of(process, awaiter, *id));

	awaiter->chain = chain_of(process, hit, awaiter);
	if (has_child)
		awaiter->reason = add_reason(process->namer->catalog, AWAITS_TASK, NULL);
	emit_transition(process, hit,
			(struct transition){TRANSITION_PAUSED,
					    flags | (has_child ? AWAITS_OTHERS : 0),
					    .id = awaiter->id, .reason = awaiter->reason,
					    .chain = awaiter->chain});
}

/* Gives these, and all that they await, the chains that they have now. */
static void rechain(struct hooked_process *process, const struct probe_hit *hit, const u64 *ids,
		    size_t count, u32 flags)
{
	auto_vec address_list pending = {0};

	for (size_t i = 0; i < count; i++)
		vec_push(&pending, ids[i]);
	for (size_t i = 0; i < pending.count && i < count + MAX_RESTATED; i++) {
		struct awaiter *awaiter = find(process, pending.items[i]);

		if (!is_paused(awaiter, hit) || chain_of(process, hit, awaiter) == awaiter->chain)
			continue;
		emit_pause(process, hit, awaiter, flags);
		vec_for_each(id, &awaiter->children)
			vec_push(&pending, *id);
	}
}

/* Those that outlast its await, as after a time-out, begin new waits on their own. */
static void release_children(struct hooked_process *process, const struct probe_hit *hit,
			     struct awaiter *parent)
{
	vec_keep_if(id, &parent->children, child_of(process, parent, *id));
	vec_for_each(id, &parent->children)
		find(process, *id)->parent = 0;
	rechain(process, hit, parent->children.items, parent->children.count, 0);
	parent->children.count = 0;
}

void awaiter_resumes(struct hooked_process *process, const struct probe_hit *hit, u64 id)
{
	struct awaiter *awaiter = find(process, id);

	if (!awaiter && (!id || !known_location(process, hit, id)))
		return;
	awaiter = awaiter ?: add(process, id);
	awaiter->runner = hit->at.tid;
	awaiter->frame = 0;
	release_children(process, hit, awaiter);
}

void awaiter_pauses(struct hooked_process *process, const struct probe_hit *hit, u64 id,
		    struct await_site site)
{
	struct catalog *catalog = process->namer->catalog;
	struct awaiter *awaiter = find(process, id);

	/* It was resumed before this call of it returned, here or on another thread. */
	if (!awaiter || awaiter->runner != hit->at.tid)
		return;

	struct frame frame = *catalog_frame(catalog, known_location(process, hit, id));

	frame.file = site.file ?: frame.file;
	frame.line = site.line;
	awaiter->runner = 0;
	awaiter->frame = catalog_add_frame(catalog, frame);
	awaiter->reason = site.reason;
	awaiter->drops = hit->at.drops;
	emit_pause(process, hit, awaiter, 0);
	rechain(process, hit, awaiter->children.items, awaiter->children.count, RESTATES);
}

static bool descends_from(struct hooked_process *process, const struct awaiter *awaiter, u64 id)
{
	for (size_t depth = 0; awaiter && depth < MAX_CHAIN_DEPTH; depth++) {
		if (awaiter->id == id)
			return true;
		awaiter = find(process, awaiter->parent);
	}
	return false;
}

bool awaiter_awaits(struct hooked_process *process, const struct probe_hit *hit, u64 id,
		    u64 awaited)
{
	struct awaiter *parent = find(process, id), *child = find(process, awaited);

	if (!parent || !known_location(process, hit, awaited))
		return false;
	child = child ?: add(process, awaited);
	if (child->parent || descends_from(process, parent, awaited))
		return true;
	child->parent = id;
	vec_push(&parent->children, awaited);
	if (is_paused(parent, hit)) {
		emit_pause(process, hit, parent, RESTATES);
		rechain(process, hit, &awaited, 1, RESTATES);
	}
	return true;
}

bool has_been_awaiter(struct hooked_process *process, u64 id)
{
	return find(process, id);
}

void awaiter_ends(struct hooked_process *process, const struct probe_hit *hit, u64 id)
{
	struct awaiter *awaiter = find(process, id);

	if (!awaiter)
		return;
	release_children(process, hit, awaiter);
	map_remove(awaiters_of(process), id);
	destroy_awaiter(awaiter);
}
