/*
 * Finds tokio's lists of tasks by their shape, near what the threads' stacks point to. New tasks go
 * to the head of a list, where most also end. So a walk begins at the tail, and the next one goes
 * on from where it came to.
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
#define MAX_ATTEMPTS 16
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

enum evidence { IS_OTHER_DATA, IS_EMPTY, MAY_HAVE_MOVED, HAS_TASK };

struct links {
	u64 previous, next;
};

/* One list, as it is walked. */
struct cursor {
	u64 shard;
	u64 first, next; /* the last is 0 at the end */
	u32 attempts;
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

/* The oldest task is the least likely to end while it is read. */
static enum evidence look_at_tails(struct task_reading *reading, const struct task_set *set)
{
	enum evidence evidence = IS_EMPTY;
	struct task_header header;

	for (u64 shard = 0, tail; shard < min_u64(set->shard_count, TRIED_SHARDS); shard++) {
		if (!page_cache_read(reading->memory, &tail, sizeof(tail),
				     ends_of(set, shard) + sizeof(u64)) ||
		    tail % CELL_ALIGNMENT)
			return IS_OTHER_DATA;
		if (tail && is_in_scheduler_of(reading, tail, set->address, &header) &&
		    header.owner == set->owner)
			return HAS_TASK;
		evidence = tail ? MAY_HAVE_MOVED : evidence;
	}
	return evidence;
}

/* Other data can have the same shape, so it is certain only once it has a task that agrees. */
static bool may_be_set(struct task_reading *reading, struct task_set *set)
{
	enum evidence evidence = look_at_tails(reading, set);

	for (int i = 1; i < MAX_ATTEMPTS && evidence == MAY_HAVE_MOVED; i++) {
		page_cache_forget(reading->memory);
		evidence = look_at_tails(reading, set);
	}
	set->is_certain = evidence == HAS_TASK;
	return evidence == HAS_TASK || evidence == IS_EMPTY;
}

static void try_runtime(struct task_reading *reading, u64 address)
{
	struct owned_tasks owned;

	page_cache_read(reading->memory, &owned, sizeof(owned), address);

	struct task_set set = {address, owned.shards, owned.shard_count, owned.id};

	if (is_open(&owned) && may_be_set(reading, &set))
		add_set(reading->process, set);
}

/* Its ID follows a flag, or comes first. A runtime's queue has no such neighbour. */
static void try_local_set(struct task_reading *reading, u64 address, u64 tail)
{
	struct task_header header;

	if (is_in_scheduler_of(reading, tail, address, &header) &&
	    address - page_cache_word(reading->memory, tail + header.kind->scheduler_offset) <
		    MAX_LOCAL_SIZE &&
	    (page_cache_word(reading->memory, address + LOCAL_ID) == header.owner ||
	     page_cache_word(reading->memory, address - sizeof(u64)) == header.owner) &&
	    !links_of(reading, tail, &header).next)
		add_set(reading->process, (struct task_set){address, 0, 1, header.owner});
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
			try_local_set(reading, at, next);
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

/* False unless the task is in that list. */
static bool read_member(struct task_reading *reading, const struct task_set *set, u64 shard,
			struct listed_task *task, struct links *links)
{
	struct task_header header;

	if (!read_header(reading, task->address, &header) || header.owner != set->owner)
		return false;
	*links = links_of(reading, task->address, &header);
	task->id = task_id_of(reading, task->address, &header);
	return task->id && (task->id & (set->shard_count - 1)) == shard &&
	       (links->previous || links->next ||
		page_cache_word(reading->memory, ends_of(set, shard)) == task->address);
}

/* From the newest that is known and still there, or else from the tail. */
static bool begin_list(struct task_reading *reading, struct task_set *set, struct cursor *cursor)
{
	task_trail *trail = &set->trails[cursor->shard];
	struct links links;

	for (; trail->count; trail->count--) {
		struct listed_task now = *vec_last(trail);

		if (read_member(reading, set, cursor->shard, &now, &links) &&
		    now.id == vec_last(trail)->id) {
			cursor->first = now.address;
			cursor->next = links.previous;
			return true;
		}
	}
	cursor->first = 0;
	return page_cache_read(reading->memory, &cursor->next, sizeof(u64),
			       ends_of(set, cursor->shard) + sizeof(u64));
}

/* Returns false if the list has changed under it, or makes no sense. */
static bool advance(struct task_reading *reading, struct task_set *set, struct cursor *cursor)
{
	struct tokio_process *process = reading->process;
	task_trail *trail = &set->trails[cursor->shard];
	struct listed_task task = {cursor->next};
	struct links links;

	/* As each points back to the one before, a cycle can only lead through the first. */
	if (task.address == cursor->first || process->listed_count == MAX_TASKS ||
	    !read_member(reading, set, cursor->shard, &task, &links) ||
	    links.next != (trail->count ? vec_last(trail)->address : 0))
		return false;
	vec_push(trail, task);
	process->listed_count++;
	if (!map_get(&process->is_known, task.address))
		vec_push(&process->known, task.address);
	map_put(&process->is_known, task.address, true);
	cursor->next = links.previous;
	return true;
}

/* Tasks that were spawned together lie together, in different lists. So all go on in step. */
static u64 walk_set(struct task_reading *reading, struct task_set *set)
{
	auto_vec VEC(struct cursor) cursors = {0};
	u64 broken = 0;

	set->trails = set->trails ?: xcalloc(set->shard_count, sizeof(*set->trails));
	for (u64 shard = 0; shard < set->shard_count; shard++) {
		vec_push(&cursors, {shard});
		broken += !begin_list(reading, set, vec_last(&cursors));
	}
	while (cursors.count) {
		vec_for_each(cursor, &cursors) {
			if (!cursor->next || advance(reading, set, cursor))
				continue;
			page_cache_forget(reading->memory);
			if (++cursor->attempts == MAX_ATTEMPTS ||
			    !begin_list(reading, set, cursor)) {
				cursor->next = 0;
				broken++;
			}
		}
		vec_keep_if(cursor, &cursors, cursor->next);
	}
	return broken;
}

static void forget_trails(struct task_set *set)
{
	for (u64 shard = 0; set->trails && shard < set->shard_count; shard++)
		vec_deinit(&set->trails[shard]);
	free(set->trails);
	set->trails = NULL;
}

void forget_listed_tasks(struct tokio_process *process)
{
	vec_for_each(set, &process->sets)
		forget_trails(set);
	vec_deinit(&process->known);
	map_deinit(&process->is_known);
	process->listed_count = 0;
}

/* Adds how many tasks it has. A LocalSet does not say. */
static bool still_exists(struct task_reading *reading, struct task_set *set, u64 *alive)
{
	struct owned_tasks owned;

	if (!set->shards)
		return may_be_set(reading, set);
	page_cache_read(reading->memory, &owned, sizeof(owned), set->address);
	*alive += owned.count;
	return is_open(&owned) && owned.shards == set->shards && owned.id == set->owner &&
	       (set->is_certain || may_be_set(reading, set));
}

u64 list_new_tasks(struct task_reading *reading)
{
	struct tokio_process *process = reading->process;
	u64 alive = 0, broken = 0;

	vec_keep_if(set, &process->sets,
		    still_exists(reading, set, &alive) || (forget_trails(set), false));

	/* Most of those that were listed have ended. */
	bool starts_afresh = process->listed_count > 2 * (alive + process->uncounted) + SPARE_TASKS;

	if (starts_afresh)
		forget_listed_tasks(process);
	vec_for_each(set, &process->sets)
		broken += walk_set(reading, set);
	if (starts_afresh)
		process->uncounted = process->listed_count - min_u64(alive, process->listed_count);
	return broken;
}
