/*
 * Finds tokio's lists of tasks by their shape, near what the threads' stacks point to. New tasks go
 * to the front of a list, so after the first walk only the fronts need reading again.
 */
#include "runtimes/tokio/reader.h"

#define MAX_SETS 1024
#define MIN_SHARDS 4
#define MAX_SHARDS 65536
#define TRIED_SHARDS 64
#define SHARD_SIZE 24 /* a mutex, a head and a tail */
#define SHARD_HEAD 8
#define MAX_LOCAL_SIZE 256
#define LOCAL_ID 24
#define MAX_ATTEMPTS 6
#define MAX_SEEN 65536	  /* pages, pointers and candidates, in one scan */
#define FOLLOWED_WORDS 16 /* as in an Arc<Runtime>, or a LocalSet's Rc */
#define HANDLE_REACH 2048
#define SPARE_TASKS 64
#define IS_PAGE (1ULL << 63)
#define IS_CANDIDATE (1ULL << 62)

/* As it is in the target. */
struct owned_tasks {
	u64 shards, shard_count, added, count, shard_mask, id;
	u8 is_closed;
};

struct links {
	u64 previous, next;
};

/* One list, as it is walked. */
struct cursor {
	u64 ends; /* the address of its head and its tail */
	u64 first, at, previous;
	u32 shard, attempts;
};

static bool may_be_pointer(u64 word)
{
	return word % sizeof(u64) == 0 && word > UINT16_MAX && word < 1ULL << 56;
}

static bool is_open(const struct owned_tasks *owned)
{
	return owned->shard_count >= MIN_SHARDS && owned->shard_count <= MAX_SHARDS &&
	       owned->shard_mask == owned->shard_count - 1 &&
	       !(owned->shard_count & owned->shard_mask) && may_be_pointer(owned->shards) &&
	       owned->id && owned->id <= UINT32_MAX && !owned->is_closed &&
	       owned->count <= UINT32_MAX;
}

static struct links links_of(struct task_reading *reading, u64 task,
			     const struct task_header *header)
{
	struct links links;

	page_cache_read(reading->memory, &links, sizeof(links),
			task + header->kind->trailer_offset + TRAILER_PREVIOUS);
	return links;
}

/* Whether the address is within the task's scheduler. A copy that was left elsewhere is not. */
static bool is_in_scheduler_of(struct task_reading *reading, u64 task, u64 address,
			       struct task_header *header)
{
	return read_header(reading, task, header) && header->owner &&
	       address - page_cache_word(reading->memory, task + header->kind->scheduler_offset) <
		       MAX_HANDLE_SIZE;
}

static u64 ends_of(const struct task_set *set, u64 shard)
{
	return set->shards ? set->shards + shard * SHARD_SIZE + SHARD_HEAD : set->address;
}

static void add_set(struct tokio_process *process, struct task_set set)
{
	u64 shards = set.shard_count;

	vec_for_each(known, &process->sets) {
		if (known->address == set.address && known->owner == set.owner)
			return;
		shards += known->shard_count;
	}
	if (process->sets.count < MAX_SETS && shards <= 2 * MAX_SHARDS)
		vec_push(&process->sets, set);
}

/* Other data can have the same shape, so it is certain only once it has a task that agrees. */
static bool may_be_runtime(struct task_reading *reading, struct task_set *set)
{
	struct task_header header;
	bool is_empty = true;

	for (u64 shard = 0, head;
	     shard < min_u64(set->shard_count, TRIED_SHARDS) && !set->is_certain; shard++) {
		if (!page_cache_read(reading->memory, &head, sizeof(head), ends_of(set, shard)))
			return false;
		is_empty &= !head;
		set->is_certain = head &&
				  is_in_scheduler_of(reading, head, set->address, &header) &&
				  header.owner == set->owner;
	}
	return set->is_certain || is_empty;
}

static void try_runtime(struct task_reading *reading, u64 address)
{
	struct owned_tasks owned;

	page_cache_read(reading->memory, &owned, sizeof(owned), address);

	struct task_set set = {address, owned.shards, owned.shard_count, owned.id};

	if (is_open(&owned) && may_be_runtime(reading, &set))
		add_set(reading->process, set);
}

static void try_local_set(struct task_reading *reading, u64 address, u64 head, u64 tail)
{
	struct task_header first, last;

	/* Its ID follows a flag, or comes first. A runtime's queue has no such neighbour. */
	if (is_in_scheduler_of(reading, head, address, &first) &&
	    is_in_scheduler_of(reading, tail, address, &last) && first.owner == last.owner &&
	    address - page_cache_word(reading->memory, head + first.kind->scheduler_offset) <
		    MAX_LOCAL_SIZE &&
	    (page_cache_word(reading->memory, address + LOCAL_ID) == first.owner ||
	     page_cache_word(reading->memory, address - sizeof(u64)) == first.owner) &&
	    !links_of(reading, head, &first).previous && !links_of(reading, tail, &last).next)
		add_set(reading->process, (struct task_set){address, 0, 1, first.owner});
}

static bool is_new(struct map *seen, u64 key)
{
	if (seen->count == MAX_SEEN || map_get(seen, key))
		return false;
	map_put(seen, key, true);
	return true;
}

static void search_page(struct task_reading *reading, struct map *seen, u64 address)
{
	enum { COUNT = CACHED_PAGE_SIZE / sizeof(u64) };
	u64 page = address & -(u64)CACHED_PAGE_SIZE, words[COUNT + 1];

	if (!is_new(seen, page | IS_PAGE) ||
	    !page_cache_read(reading->memory, words, CACHED_PAGE_SIZE, page))
		return;
	words[COUNT] = page_cache_word(reading->memory, page + CACHED_PAGE_SIZE);
	for (size_t i = 0; i < COUNT; i++) {
		u64 at = page + i * sizeof(u64), next = words[i + 1];

		if (!may_be_pointer(words[i]) || !next)
			continue;
		if (next >= MIN_SHARDS && next <= MAX_SHARDS && !(next & (next - 1)) &&
		    is_new(seen, at | IS_CANDIDATE))
			try_runtime(reading, at);
		else if ((words[i] | next) % CELL_ALIGNMENT == 0 && may_be_pointer(next) &&
			 is_new(seen, at | IS_CANDIDATE))
			try_local_set(reading, at, words[i], next);
	}
}

static bool search_near(struct task_reading *reading, struct map *seen, u64 pointer)
{
	if (!may_be_pointer(pointer) ||
	    elf_file_segment_at(reading->binary->elf, pointer - reading->bias))
		return false;
	search_page(reading, seen, pointer);
	search_page(reading, seen, pointer + HANDLE_REACH);
	return true;
}

void find_task_sets(struct task_reading *reading, struct map *seen, const u64 *words, size_t count)
{
	u64 further[FOLLOWED_WORDS];

	for (const u64 *word = words; word < words + count; word++)
		if (search_near(reading, seen, *word) && is_new(seen, *word) &&
		    page_cache_read(reading->memory, further, sizeof(further), *word))
			for (size_t i = 0; i < FOLLOWED_WORDS; i++)
				search_near(reading, seen, further[i]);
}

static u64 task_id_of(struct task_reading *reading, u64 task, const struct task_header *header)
{
	return page_cache_word(reading->memory, task + header->kind->id_offset);
}

bool is_in_a_list(struct task_reading *reading, u64 task, const struct task_header *header)
{
	const struct tokio_process *process = reading->process;
	u64 scheduler = page_cache_word(reading->memory, task + header->kind->scheduler_offset);
	const struct task_set *set = vec_find(each, &process->sets,
					      each->owner == header->owner &&
						      each->address - scheduler < MAX_HANDLE_SIZE);
	struct links links = links_of(reading, task, header);

	if (!set)
		return false;
	/* One that has been taken out has no neighbours. */
	return links.previous || links.next ||
	       page_cache_word(reading->memory, ends_of(set, task_id_of(reading, task, header) &
								     (set->shard_count - 1))) ==
		       task;
}

/* Returns false if it was known. */
static bool add_task(struct tokio_process *process, u64 task, u64 id)
{
	u64 known = map_get(&process->task_ids, task);

	if (!known)
		vec_push(&process->known, task);
	map_put(&process->task_ids, task, id);
	return known != id;
}

static void begin_list(struct task_reading *reading, struct cursor *cursor)
{
	cursor->first = cursor->at = page_cache_word(reading->memory, cursor->ends);
	cursor->previous = 0;
}

/* Returns false if the list has changed under it, or makes no sense. */
static bool advance(struct task_reading *reading, const struct task_set *set, struct cursor *cursor)
{
	struct tokio_process *process = reading->process;
	struct task_header header;
	u64 task = cursor->at;

	if (!read_header(reading, task, &header) || header.owner != set->owner ||
	    process->known.count == MAX_TASKS)
		return false;

	struct links links = links_of(reading, task, &header);
	u64 id = task_id_of(reading, task, &header);

	/* As each has one predecessor, a cycle can only lead through the first. */
	if (!id || (id & (set->shard_count - 1)) != cursor->shard || links.next == cursor->first ||
	    (cursor->previous && links.previous != cursor->previous))
		return false;
	if (!add_task(process, task, id) && set->is_listed && !cursor->attempts) {
		cursor->at = 0;
		return true;
	}
	cursor->previous = task;
	cursor->at = links.next;
	return links.next || page_cache_word(reading->memory, cursor->ends + sizeof(u64)) == task;
}

/* Tasks that were spawned together lie together, in different lists. So all go on in step. */
static u64 walk_set(struct task_reading *reading, struct task_set *set)
{
	auto_vec VEC(struct cursor) cursors = {0};
	u64 failures = reading->memory->failures;

	for (u32 shard = 0; shard < set->shard_count; shard++) {
		vec_push(&cursors, {ends_of(set, shard), .shard = shard});
		begin_list(reading, vec_last(&cursors));
	}

	u64 broken = failures != reading->memory->failures;

	while (cursors.count) {
		vec_for_each(cursor, &cursors) {
			if (!cursor->at || advance(reading, set, cursor))
				continue;
			page_cache_forget(reading->memory);
			begin_list(reading, cursor);
			if (++cursor->attempts == MAX_ATTEMPTS) {
				cursor->at = 0;
				broken++;
			}
		}
		vec_keep_if(cursor, &cursors, cursor->at);
	}
	set->is_listed = !broken;
	return broken;
}

/* Adds how many tasks it has. A LocalSet does not say. */
static bool still_exists(struct task_reading *reading, struct task_set *set, u64 *alive)
{
	struct task_header header;
	struct owned_tasks owned;

	if (!set->shards) {
		u64 head = page_cache_word(reading->memory, set->address);

		return !head || (is_in_scheduler_of(reading, head, set->address, &header) &&
				 header.owner == set->owner);
	}
	page_cache_read(reading->memory, &owned, sizeof(owned), set->address);
	*alive += owned.count;
	return is_open(&owned) && owned.shards == set->shards && owned.id == set->owner &&
	       may_be_runtime(reading, set);
}

u64 list_new_tasks(struct task_reading *reading)
{
	struct tokio_process *process = reading->process;
	u64 alive = 0, broken = 0;

	vec_keep_if(set, &process->sets, still_exists(reading, set, &alive));

	/* Most of those that are known have ended. */
	bool starts_afresh = process->known.count > 2 * (alive + process->uncounted) + SPARE_TASKS;

	if (starts_afresh) {
		process->known.count = 0;
		map_deinit(&process->task_ids);
	}
	vec_for_each(set, &process->sets) {
		set->is_listed &= !starts_afresh;
		broken += walk_set(reading, set);
	}
	if (starts_afresh)
		process->uncounted = process->known.count - min_u64(alive, process->known.count);
	return broken;
}
