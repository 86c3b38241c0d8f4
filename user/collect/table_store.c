#include "collect/table_store.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "base/log.h"
#include "base/text.h"
#include "process/fallback_unwinder.h"

#define MIN_SLAB_SIZE MIB
#define MAX_SHARED_SLAB_SIZE (8 * MIB)
#define SLAB_MEMORY_DIVISOR 64 /* only an empty slab can be freed, so they stay small */

/* In words. */
struct extent {
	u64 position, size;
};

struct slab {
	u64 *words;		 /* NULL if the slot is free */
	size_t size;		 /* in bytes */
	VEC(struct extent) used; /* sorted */
};

struct table_store {
	struct programs *programs;
	VEC(struct slab) slabs;
	size_t total_size, max_shared_size;
	size_t lists;
	bool is_refused; /* by the kernel, which is not asked again */
	u32 generation;
};

struct table_store *table_store_create(struct programs *programs, u64 max_memory)
{
	struct table_store *store = NEW(struct table_store);

	store->programs = programs;
	store->max_shared_size =
		min_u64(MAX_SHARED_SLAB_SIZE, (max_memory ?: UINT64_MAX) / SLAB_MEMORY_DIVISOR);
	return store;
}

static void unmap_slab(struct slab *slab)
{
	if (slab->words)
		munmap(slab->words, slab->size);
	vec_deinit(&slab->used);
	*slab = (struct slab){0};
}

void table_store_destroy(struct table_store *store)
{
	if (!store)
		return;
	vec_for_each(slab, &store->slabs)
		unmap_slab(slab);
	vec_deinit(&store->slabs);
	free(store);
}

static struct slab *free_slot(struct table_store *store)
{
	struct slab *unused = vec_find(slab, &store->slabs, !slab->words);

	if (unused || store->slabs.count == MAX_TABLE_SLABS)
		return unused;
	vec_push(&store->slabs, {0});
	return vec_last(&store->slabs);
}

static struct slab *add_slab(struct table_store *store, size_t needed)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE | BPF_F_INNER_MAP);
	size_t usual =
		max_u64(min_u64(store->total_size / 2, store->max_shared_size), MIN_SLAB_SIZE);
	size_t size = align_up(max_u64(needed, usual), getpagesize());
	struct slab *slab = free_slot(store);

	if (!slab || store->is_refused || store->total_size + size > MAX_TABLE_MEMORY)
		return NULL;

	u32 index = slab - store->slabs.items;
	auto_close int array = bpf_map_create(BPF_MAP_TYPE_ARRAY, "table_slab", sizeof(u32),
					      sizeof(u64), size / sizeof(u64), &options);
	void *words = MAP_FAILED;

	if (array >= 0 && !bpf_map_update_elem(programs_fd(store->programs, "table_slabs"), &index,
					       &array, BPF_ANY))
		words = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, array, 0);
	if (words == MAP_FAILED) {
		log_debug("no more unwind tables can go to BPF: %s", strerror(errno));
		store->is_refused = true;
		return NULL;
	}
	store->total_size += size;
	*slab = (struct slab){words, size};
	return slab;
}

static bool move_into(struct slab *slab, struct unwind_table *table)
{
	u64 position = 0;

	vec_for_each(extent, &slab->used) {
		if (extent->position - position >= table->word_count)
			break;
		position = extent->position + extent->size;
	}
	if (position + table->word_count > slab->size / sizeof(u64))
		return false;
	vec_push(&slab->used, {position, table->word_count});
	vec_sort(&slab->used, compare_leading_u64);
	unwind_table_move(table, slab->words + position);
	return true;
}

static struct slab *slab_holding(struct table_store *store, const struct unwind_table *table)
{
	return vec_find(slab, &store->slabs,
			(uintptr_t)table->words - (uintptr_t)slab->words < slab->size);
}

/* The slab that holds the table, which is moved to one if need be. NULL if there is no room. */
static const struct slab *slab_of(struct table_store *store, struct unwind_table *table)
{
	if (table->words_are_borrowed)
		return slab_holding(store, table);
	vec_for_each(slab, &store->slabs)
		if (move_into(slab, table))
			return slab;

	struct slab *added = add_slab(store, table->word_count * sizeof(u64));

	return added && move_into(added, table) ? added : NULL;
}

void table_store_admit(struct table_store *store, struct unwind_table *table)
{
	if (table->word_count)
		slab_of(store, table);
}

void table_store_evict(struct table_store *store, const struct unwind_table *table)
{
	struct slab *slab = slab_holding(store, table);

	if (!slab)
		return;

	size_t after = vec_count_at_most(&slab->used, table->words - slab->words);
	u32 index = slab - store->slabs.items;

	__atomic_add_fetch(&programs_shared(store->programs)->table_evictions, 1, __ATOMIC_SEQ_CST);
	memmove(slab->used.items + after - 1, slab->used.items + after,
		(slab->used.count-- - after) * sizeof(struct extent));
	/* Freeing one blocks as long as adding one does, so the smallest first one stays. */
	if (slab->used.count || (!index && slab->size == MIN_SLAB_SIZE))
		return;
	bpf_map_delete_elem(programs_fd(store->programs, "table_slabs"), &index);
	store->total_size -= slab->size;
	unmap_slab(slab);
}

size_t table_store_memory(const struct table_store *store)
{
	return store->total_size + store->lists * align_up(sizeof(struct code_list), KIB);
}

static bool is_wanted(const struct table_store *store, const struct binary *binary)
{
	const char *eager = programs_options(store->programs)->eager_library;

	return binary->is_loaded || (eager && ends_with(binary->source->path, eager));
}

static void add_file_range(struct table_store *store, struct code_list *list,
			   const struct mapping *mapping)
{
	u64 address;

	if (!mapping->binary || !is_wanted(store, mapping->binary) ||
	    !mapping_file_address(mapping, mapping->start, &address))
		return;

	struct unwind_table *table = &mapping->binary->table;
	u64 first = max_u64(address, table->code.start);
	u64 end = min_u64(address + mapping->end - mapping->start, table->code.end);
	const struct slab *slab = first < end ? slab_of(store, table) : NULL;

	if (slab)
		list->ranges[list->count++] = (struct code_range){
			.start = mapping->start + first - address,
			.size = end - first,
			.table_address = first - table->code.start,
			.slab = slab - store->slabs.items,
			.table_position = table->words - slab->words,
		};
}

static void add_guessed_range(struct code_list *list, const struct mapping *mapping)
{
	if ((!mapping->binary || mapping->binary->is_loaded) &&
	    rule_without_table(mapping) == GUESSED_RULE)
		list->ranges[list->count++] = (struct code_range){
			.start = mapping->start,
			.size = min_u64(mapping->end - mapping->start, UINT32_MAX),
			.unwinder = UNWIND_BY_FRAME_POINTER,
		};
}

void table_store_publish(struct table_store *store, u32 pid, const struct address_space *space,
			 u64 time, struct published_code *published)
{
	u64 changed_at = programs_shared(store->programs)->code_changed_at[pid % CHANGE_SLOTS];
	struct code_list list = {.pid = pid, .as_of = time};

	if (changed_at > time)
		return;
	/* Files go first, in case not everything fits. */
	vec_for_each(mapping, &space->mappings)
		if (list.count < MAX_CODE_RANGES)
			add_file_range(store, &list, mapping);
	vec_for_each(mapping, &space->mappings)
		if (list.count < MAX_CODE_RANGES)
			add_guessed_range(&list, mapping);
	sort_items(list.ranges, list.count, sizeof(*list.ranges), compare_leading_u64);

	u64 digest = XXH3_64bits(list.ranges, list.count * sizeof(*list.ranges));

	if (digest == published->digest && published->as_of >= changed_at)
		return;
	store->generation += store->generation == UINT32_MAX ? 2 : 1;
	list.generation = store->generation;
	if (bpf_map_update_elem(programs_fd(store->programs, "code_lists"), &pid, &list, BPF_ANY))
		return;
	store->lists += !published->as_of;
	*published = (struct published_code){time, digest};
}

void table_store_withdraw(struct table_store *store, u32 pid, struct published_code *published)
{
	if (!published->as_of)
		return;
	bpf_map_delete_elem(programs_fd(store->programs, "code_lists"), &pid);
	store->lists--;
	*published = (struct published_code){0};
}
