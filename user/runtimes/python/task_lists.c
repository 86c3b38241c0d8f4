/*
 * Finds the tasks and the threads of each interpreter. asyncio keeps its tasks in two sets, and
 * from 3.14 on those in C in a linked list for each thread.
 */
#include "base/text.h"
#include "os/procfs.h"
#include "runtimes/python/tasks.h"

#define READS_FOR_LISTS (8 * (u64)MAX_TASKS)
#define READS_FOR_MODULE 500000
#define MAX_THREADS 65536
#define ATTEMPTS 4
#define MAX_BROKEN_LINKS 256
#define SLOTS_IN_RUN 8	  /* a part of a set is taken in runs of these */
#define IN_ORDER 64	  /* tasks in a row, after which a list is taken to have nothing new */
#define LINKS_PER_READ 32 /* that cost less than reading one task */
#define WEAK_REFERENT 16
#define MODULE_STATE(minor) ((minor) == 14 ? 32 : 24)
#define STATE_OFFSETS 152 /* where that of _asyncio points to its table of offsets */

/* Places in the table of offsets that _asyncio has from 3.14 on. */
enum { TASK_SIZE, TASK_NODE = 6, INTERPRETER_LIST = 8, THREAD_LIST = 12, ASYNCIO_OFFSETS };

struct task_set {
	u64 address;
	bool is_weak;
};

struct listing {
	struct task_reading *reading;
	struct python_process *process;
	struct remote remote;
	struct task_list *list;
	VEC(struct task_set) sets;
	address_list heads; /* of the linked lists */
};

struct link {
	u64 next, previous;
};

static void find_interpreters(struct task_reading *reading, struct remote *remote,
			      address_list *found)
{
	const struct python_source *source = &((struct python_build *)reading->file)->source;
	u64 each = remote_word(remote, source->first_interpreter + reading->bias);

	for (; each && found->count < MAX_PYTHON_INTERPRETERS && !vec_contains(found, each);
	     each = remote_word(remote, each + source->next_interpreter))
		vec_push(found, each);
}

static void find_threads(const struct python_source *source, struct remote *remote, u64 interpreter,
			 address_list *found)
{
	auto_map struct map seen = {0};
	u64 each = remote_word(remote, interpreter + source->first_thread);

	for (; each && seen.count < MAX_THREADS && !map_get(&seen, each);
	     each = remote_word(remote, each + source->next_thread)) {
		map_put(&seen, each, true);
		vec_push(found, each);
	}
}

static struct remote_dict modules_of(struct task_reading *reading, struct remote *remote,
				     u64 interpreter)
{
	const struct python_build *build = reading->file;

	return remote_dict(remote, remote_word(remote, interpreter + build->modules));
}

/* Returns whether a read has failed, and lets the next ones go on. */
static bool take_failure(struct listing *listing)
{
	bool has_failed = listing->remote.failed;

	listing->remote.failed = false;
	return has_failed;
}

/* The search is made again only once some module has been imported. */
static u64 find_asyncio(struct listing *listing, struct remote *remote, u64 interpreter)
{
	struct map *without = &listing->process->without_asyncio;
	struct remote_dict modules = modules_of(listing->reading, remote, interpreter);
	u64 state = mix(mix(0, modules.keys), modules.count) | 1;

	if (map_get(without, interpreter) == state)
		return 0;

	u64 module = remote_item(remote, modules, "asyncio.tasks");

	if (without->count > MAX_PYTHON_INTERPRETERS)
		map_deinit(without);
	if (!module && !remote->failed)
		map_put(without, interpreter, state);
	return module;
}

static bool take_link_offsets(struct listing *listing, struct bytes table)
{
	u64 words[ASYNCIO_OFFSETS];

	for (size_t i = 0; i < ASYNCIO_OFFSETS; i++)
		words[i] = bytes_u64(&table);
	if (table.failed || words[TASK_SIZE] != listing->remote.layout->task_size)
		return false;
	listing->process->links.node = words[TASK_NODE];
	listing->process->links.in_interpreter = words[INTERPRETER_LIST];
	listing->process->links.in_thread = words[THREAD_LIST];
	return true;
}

static struct bytes offsets_in_file(const struct binary *binary)
{
	return elf_section_bytes(binary->elf ? elf_file_section(binary->elf, ".AsyncioDebug")
					     : NULL);
}

/*
 * The module is part of the interpreter, or a file of its own. We hear of that some time after its
 * import, and its table may be on a page that is not in memory, so both places are tried.
 */
static bool find_link_offsets(struct listing *listing, u64 module)
{
	struct page_cache *memory = listing->reading->memory;
	u64 state = page_cache_word(memory, module + MODULE_STATE(listing->remote.layout->minor));
	u64 words[ASYNCIO_OFFSETS], address;

	page_cache_read(memory, words, sizeof(words),
			page_cache_word(memory, state + STATE_OFFSETS));
	if (take_link_offsets(listing, bytes_of(words, sizeof(words))) ||
	    take_link_offsets(listing, offsets_in_file(listing->reading->binary)))
		return true;
	vec_for_each(mapping, &listing->reading->space->mappings)
		if (mapping->binary &&
		    starts_with(path_basename(mapping->binary->source->path), "_asyncio.") &&
		    mapping_file_address(mapping, mapping->start, &address) &&
		    take_link_offsets(listing, offsets_in_file(mapping->binary)))
			return true;
	return false;
}

static void find_heads(struct listing *listing, struct remote *remote, u64 interpreter)
{
	const struct python_build *build = listing->reading->file;
	auto_vec address_list threads = {0};

	if (!listing->process->links.node) {
		u64 module = remote_item(remote, modules_of(listing->reading, remote, interpreter),
					 "_asyncio");

		if (!module || !find_link_offsets(listing, module)) {
			remote->failed |= !!module;
			return;
		}
	}
	find_threads(&build->source, remote, interpreter, &threads);
	vec_push(&listing->heads, interpreter + listing->process->links.in_interpreter);
	vec_for_each(thread, &threads)
		vec_push(&listing->heads, *thread + listing->process->links.in_thread);
}

static void find_lists(struct listing *listing, u64 interpreter)
{
	struct remote remote = remote_of(listing->reading, READS_FOR_MODULE);
	u64 module = find_asyncio(listing, &remote, interpreter);
	u32 minor = remote.layout->minor;

	if (module) {
		u64 weak = remote_attribute(&remote, module,
					    minor == 11 ? "_all_tasks" : "_scheduled_tasks");

		vec_push(&listing->sets, {remote_attribute(&remote, weak, "data"), true});
		if (minor > 11)
			vec_push(&listing->sets,
				 {remote_attribute(&remote, module, "_eager_tasks")});
		if (minor >= 14)
			find_heads(listing, &remote, interpreter);
	}
	listing->list->unread += remote.failed;
}

/* Every `step`th run of its slots, from the `first`. False if its table has moved meanwhile. */
static bool read_set(struct listing *listing, u64 address, u64 first, u64 step,
		     address_list *members)
{
	struct remote *remote = &listing->remote;
	struct remote_set whole = remote_set(remote, address);

	for (u64 run = first; run * SLOTS_IN_RUN < whole.end && !remote->failed; run += step) {
		struct remote_set part = {whole.table, run * SLOTS_IN_RUN,
					  min_u64((run + 1) * SLOTS_IN_RUN, whole.end)};

		for (u64 member;
		     members->count < MAX_TASKS && (member = remote_set_next(remote, &part));)
			vec_push(members, member);
	}
	if (members->count)
		page_cache_forget(remote->memory);

	bool has_stayed = remote_set(remote, address).table == whole.table;

	return !take_failure(listing) && has_stayed;
}

static void list_set(struct listing *listing, struct task_set set, u64 first, u64 step)
{
	auto_vec address_list members = {0};
	int attempts = 0;

	for (; attempts < ATTEMPTS && !read_set(listing, set.address, first, step, &members);
	     attempts++)
		members.count = 0;
	listing->list->unread += attempts == ATTEMPTS;
	/* In this order, each page is copied once. */
	vec_sort(&members, compare_leading_u64);
	vec_for_each(member, &members) {
		u64 task = set.is_weak ? remote_word(&listing->remote, *member + WEAK_REFERENT)
				       : *member;

		if (take_failure(listing))
			listing->list->unread++;
		else if (task && task != listing->remote.none)
			vec_push(&listing->list->ids, task);
	}
}

static struct link read_link(struct listing *listing, u64 node)
{
	struct link link;

	remote_read(&listing->remote, &link, sizeof(link), node);
	take_failure(listing);
	return link;
}

/* It is the newest so far. */
static void add_place(struct python_process *process, u64 node)
{
	u64 task = node - process->links.node;

	if (process->places.count >= MAX_TASKS)
		return;
	if (!map_get(&process->ranks, task))
		vec_push(&process->places, task);
	map_put(&process->ranks, task, ++process->newest);
}

/* A task that ends is unlinked under our feet. We then go back to one that still has its place. */
static bool walk_whole(struct listing *listing, u64 head)
{
	auto_vec address_list path = {0};
	struct link link = read_link(listing, head);

	vec_push(&path, head);
	for (int broken = 0; link.next != head;) {
		u64 node = link.next;

		link = read_link(listing, node);
		if (link.next && link.previous == *vec_last(&path) && path.count <= MAX_TASKS) {
			vec_push(&path, node);
			add_place(listing->process, node);
			continue;
		}
		if (++broken > MAX_BROKEN_LINKS)
			return false;
		page_cache_forget(listing->remote.memory);
		for (link = read_link(listing, *vec_last(&path));
		     path.count > 1 && link.previous != path.items[path.count - 2];
		     link = read_link(listing, *vec_last(&path)))
			path.count--;
	}
	return true;
}

/*
 * New tasks are at the end, often in places that we know. The older ones show by still being in the
 * order in which we met them.
 */
static void walk_newest(struct listing *listing, u64 head)
{
	struct python_process *process = listing->process;
	auto_vec address_list nodes = {0};
	u64 node = read_link(listing, head).previous, later = UINT64_MAX;

	for (int in_order = 0;
	     node && node != head && in_order < IN_ORDER && nodes.count <= process->places.count;
	     node = read_link(listing, node).previous) {
		u64 rank = map_get(&process->ranks, node - process->links.node);

		in_order = rank && rank < later ? in_order + 1 : 0;
		later = rank ?: UINT64_MAX;
		vec_push(&nodes, node);
	}
	while (nodes.count)
		add_place(process, nodes.items[--nodes.count]);
}

/*
 * A list has no random part, so we keep the places of its tasks and take a part of those. It is
 * walked whole no more often than makes it cost as much as reading the tasks that are wanted.
 */
static void renew_places(struct listing *listing, size_t wanted)
{
	struct python_process *process = listing->process;

	process->walk_credit += min_u64(wanted, MAX_TASKS) * LINKS_PER_READ;

	bool is_whole = process->walk_credit >= process->places.count;

	if (is_whole) {
		process->walk_credit = process->places.count = 0;
		map_deinit(&process->ranks);
	}
	vec_for_each(head, &listing->heads) {
		if (is_whole)
			listing->list->unread += !walk_whole(listing, *head);
		else
			walk_newest(listing, *head);
	}
}

static void drop_repeats(address_list *ids)
{
	u64 last = 0;

	vec_sort(ids, compare_leading_u64);
	vec_keep_if(id, ids, *id != last && (last = *id));
}

void list_python_tasks(struct task_reading *reading, size_t wanted, struct task_list *list)
{
	struct python_process *process = reading->process;
	struct listing listing = {reading, process, remote_of(reading, READS_FOR_LISTS), list};
	auto_vec address_list interpreters = {0};

	find_interpreters(reading, &listing.remote, &interpreters);
	list->unread += take_failure(&listing);
	vec_for_each(interpreter, &interpreters)
		find_lists(&listing, *interpreter);
	renew_places(&listing, wanted);

	u64 total = process->places.count;

	vec_for_each(set, &listing.sets)
		total += remote_set(&listing.remote, set->address).used;
	take_failure(&listing);

	u64 step = max_u64(total / max_u64(wanted, 1), 1);
	u64 first = mix(hash_seed, process->listed_at) % step;

	vec_for_each(set, &listing.sets)
		list_set(&listing, *set, first, step);
	for (u64 i = first; i < process->places.count; i += step)
		vec_push(&list->ids, process->places.items[i]);
	drop_repeats(&list->ids);
	/* Runs of slots are unevenly full, so this is steadier than the step. */
	if (step > 1 && list->ids.count)
		list->scale = (double)total / (double)list->ids.count;
	vec_deinit(&listing.sets);
	vec_deinit(&listing.heads);
}

/* From each thread's ID in the process's namespace to that in ours. */
static void map_tids(u32 pid, struct map *tids)
{
	auto_vec struct id_list threads = {0};
	bool is_nested = procfs_identity(pid).own_pid != pid;

	procfs_threads(pid, &threads);
	vec_for_each(tid, &threads)
		map_put(tids, is_nested ? procfs_own_tid(pid, *tid) : *tid, *tid);
}

/* A Thread's own record of its native ID is stale after a fork, so its state gives that. */
static void name_threads_of(struct task_reading *reading, u64 interpreter, const struct map *tids,
			    thread_namer *name, void *context)
{
	const struct python_source *source = &((struct python_build *)reading->file)->source;
	struct remote remote = remote_of(reading, READS_FOR_LISTS / 16);
	u64 module = remote_item(&remote, modules_of(reading, &remote, interpreter), "threading");
	struct remote_dict active =
		remote_dict(&remote, remote_attribute(&remote, module, "_active"));
	auto_vec address_list states = {0};
	auto_map struct map threads = {0};

	for (u64 i = 0; i < active.count && !remote.failed; i++) {
		u64 thread = remote_value_at(&remote, active, i);

		if (thread)
			map_put(&threads,
				remote_integer(&remote, remote_key_at(&remote, active, i)), thread);
	}
	find_threads(source, &remote, interpreter, &states);
	vec_for_each(state, &states) {
		u64 thread = map_get(&threads, remote_word(&remote, *state + source->thread_id));
		u32 tid = map_get(tids,
				  remote_word(&remote, *state + source->thread_id + sizeof(u64)));
		auto_free char *text =
			remote_text(&remote, remote_attribute(&remote, thread, "_name"));

		if (tid && text)
			name(context, tid, text);
	}
}

void name_python_threads(struct task_reading *reading, thread_namer *name, void *context)
{
	struct remote remote = remote_of(reading, READS_FOR_MODULE);
	auto_vec address_list interpreters = {0};
	auto_map struct map tids = {0};

	map_tids(reading->pid, &tids);
	find_interpreters(reading, &remote, &interpreters);
	vec_for_each(interpreter, &interpreters)
		name_threads_of(reading, *interpreter, &tids, name, context);
}
