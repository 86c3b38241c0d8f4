#include "pipeline/stream.h"
#include "unit.h"

#include "analysis/call_tree.h"
#include "features/cpu/events.h"
#include "features/heap/heap.h"
#include "features/waits/waits.h"
#include "pipeline/shared_stacks.h"

#define FUNCTIONS 24
#define LINES 8
#define MAX_DEPTH 70
#define COMMON_DEPTH 40
#define THREADS 6
#define EVENTS 30000
#define SEEDS 6
#define ROOM (4 * MIB)
#define HELD_BLOCKS 3000

struct path {
	size_t depth;
	u32 frames[MAX_DEPTH]; /* outermost first */
};

struct bench {
	struct sink sink;
	struct stream stream;
	u64 random;
	u32 frames[FUNCTIONS][LINES];
	struct event taken;
};

static bool take(struct sink *sink, const struct event *event, struct error *error)
{
	container_of(sink, struct bench, sink)->taken = *event;
	return true;
}

static void leave(struct sink *sink)
{
}

/* Function 0 is an allocator, and function 1 is inlined. */
static void bench_init(struct bench *bench, u64 seed, u64 room)
{
	struct catalog *catalog = &bench->stream.results.catalog;

	*bench = (struct bench){{.take = take, .destroy = leave}, .random = seed};
	stream_init(&bench->stream);
	stream_add_sink(&bench->stream, &bench->sink);
	bench->stream.trimmer.room = room;
	for (u32 function = 0; function < FUNCTIONS; function++) {
		auto_free char *name = function ? xasprintf("f%u", function) : xstrdup("malloc");

		for (u32 line = 0; line < LINES; line++)
			bench->frames[function][line] = catalog_add_frame(
				catalog,
				(struct frame){.name = catalog_add_string(catalog, name),
					       .line = line + 1,
					       .flags = function == 1 ? FRAME_INLINED : 0});
	}
}

static struct path random_path(struct bench *bench, size_t depth)
{
	struct path path = {depth};

	for (size_t i = 0; i < depth; i++)
		path.frames[i] = bench->frames[1 + random_below(&bench->random, FUNCTIONS - 1)]
					      [random_below(&bench->random, LINES)];
	return path;
}

static struct path rare_path(struct bench *bench)
{
	return random_path(bench, 2 + random_below(&bench->random, MAX_DEPTH - 2));
}

/* Whatever is left of its stack must be its own inner frames. Returns whether that is all. */
static bool deliver(struct bench *bench, struct event event, const struct path *path)
{
	struct catalog *catalog = &bench->stream.results.catalog;
	u32 kept[MAX_STACK_DEPTH];

	catalog_begin_pending(catalog);
	for (size_t i = 0; i < path->depth; i++)
		event.stack = catalog_add_stack(catalog, event.stack, path->frames[i]);
	event.flags |= STACK_COMPLETE;
	stream_deliver(&bench->stream, &event);

	size_t depth = catalog_stack_frames(catalog, bench->taken.stack, kept);
	bool is_whole = sample_stack_end(&bench->taken) == STACK_COMPLETE;

	if (is_whole) {
		assert_int_equal(depth, path->depth);
		assert_memory_equal(kept, path->frames, depth * sizeof(u32));
		return true;
	}
	assert_int_equal(sample_stack_end(&bench->taken), STACK_TRIMMED);
	assert_string_equal(frame_name(catalog, catalog_frame(catalog, *kept)), TRIMMED_MARK);
	assert_in_range(depth, 2, path->depth + 1);

	const struct frame *innermost = catalog_frame(catalog, kept[depth - 1]);

	if (innermost->line)
		assert_memory_equal(kept + 1, path->frames + path->depth - (depth - 1),
				    (depth - 1) * sizeof(u32));
	assert_int_equal(innermost->name,
			 catalog_frame(catalog, path->frames[path->depth - 1])->name);
	return false;
}

static struct event event_of(struct bench *bench, enum event_kind kind, u64 time)
{
	return (struct event){.kind = kind,
			      .time = time,
			      .value = 1 + random_below(&bench->random, 1000),
			      .pid = 1,
			      .tid = 1 + random_below(&bench->random, THREADS)};
}

static void with_room_nothing_is_trimmed(void **state)
{
	struct bench bench;

	bench_init(&bench, 1, 100 * ROOM);
	for (u64 i = 0; i < EVENTS / 10; i++) {
		struct path path = rare_path(&bench);

		assert_true(deliver(&bench, event_of(&bench, EVENT_CPU_SAMPLE, i), &path));
	}
	assert_int_equal(bench.stream.results.quality.notes.count, 0);
	stream_deinit(&bench.stream);
}

static void check_self_times(const struct results *results, const struct map *by_name)
{
	struct call_tree tree;

	call_tree_init(&tree, &results->samples, &results->catalog);
	vec_for_each(function, &tree.functions)
		assert_int_equal(function->self.amount,
				 map_get(by_name, (uintptr_t)function->name));
	call_tree_deinit(&tree);
}

static void flood_with_samples(u64 seed)
{
	struct bench bench;
	const struct results *results = &bench.stream.results;
	struct map self_times = {0};
	u64 total = 0, trimmed = 0, common_trimmed = 0;

	bench_init(&bench, seed, ROOM);

	struct path common = random_path(&bench, COMMON_DEPTH);

	for (u64 i = 0; i < EVENTS; i++) {
		bool is_common = i > EVENTS / 2 && i % 10 == 0;
		struct path path = is_common ? common : rare_path(&bench);
		struct event sample = event_of(&bench, EVENT_CPU_SAMPLE, i);
		u64 name = (uintptr_t)frame_name(
			&results->catalog,
			catalog_frame(&results->catalog, path.frames[path.depth - 1]));
		bool is_whole = deliver(&bench, sample, &path);

		map_put(&self_times, name, map_get(&self_times, name) + sample.value);
		total += sample.value;
		trimmed += !is_whole;
		common_trimmed += is_common && !is_whole;
	}
	assert_in_range(results_footprint(results), ROOM / 2, ROOM);
	assert_int_equal(results->samples.total.count, EVENTS);
	assert_int_equal(results->samples.total.amount, total);
	check_self_times(results, &self_times);
	assert_in_range(trimmed, EVENTS / 2, EVENTS);
	assert_int_equal(results->quality.stack_ends[STACK_TRIMMED], trimmed);
	assert_int_equal(results->quality.notes.count, 1);
	/* It came when the room had long been short, 1,500 times. */
	assert_in_range(common_trimmed, 0, 300);
	stream_deinit(&bench.stream);
	map_deinit(&self_times);
}

static void samples_keep_their_room_their_totals_and_their_common_stacks(void **state)
{
	for (u64 seed = 0; seed < SEEDS; seed++)
		flood_with_samples(seed);
}

static void one_long_wait_keeps_its_stack(void **state)
{
	struct bench bench;
	u64 total = 0;

	bench_init(&bench, 1, ROOM);
	for (u64 i = 0; i < EVENTS; i++) {
		struct path path = rare_path(&bench);
		struct event wait = event_of(&bench, EVENT_WAIT, i);

		if (i == EVENTS - 1)
			wait.value = NS_PER_SECOND;
		total += wait.value;
		assert_true(deliver(&bench, wait, &path) || i < EVENTS - 1);
	}
	assert_in_range(results_footprint(&bench.stream.results), ROOM / 2, ROOM);
	assert_int_equal(waits_total(waits_of(&bench.stream.results)), total);
	stream_deinit(&bench.stream);
}

static const struct stack_use allocating = {EVENT_ALLOCATION};

static void share(struct bench *bench, struct shared_stacks *shared, struct live_process *process,
		  u64 id, const struct path *path)
{
	struct catalog *catalog = &bench->stream.results.catalog;
	struct named_stack named = {0, STACK_COMPLETE};

	catalog_begin_pending(catalog);
	for (size_t i = 0; i < path->depth; i++)
		named.stack = catalog_add_stack(catalog, named.stack, path->frames[i]);
	shared_stacks_add(shared, process, &(struct own_stack){0}, id, allocating, named);
}

/* BPF sends it once, among rare ones whose IDs differ from its own only in their high bits. */
static void a_shared_stack_becomes_whole_by_its_uses(void **state)
{
	struct bench bench;
	struct shared_stacks shared = {&bench.stream.trimmer};
	struct live_process process = {0};
	struct named_stack found;
	u64 id = 0;

	bench_init(&bench, 1, ROOM);

	struct path common = random_path(&bench, COMMON_DEPTH);

	while (!stack_trimmer_is_short(shared.trimmer)) {
		struct path path = rare_path(&bench);

		share(&bench, &shared, &process, ++id << 32, &path);
	}
	share(&bench, &shared, &process, 1ULL << 31, &common);
	for (int use = 0; use < 100; use++) {
		struct path path = rare_path(&bench);

		share(&bench, &shared, &process, ++id << 32, &path);
		assert_true(shared_stacks_find(&shared, &process, &(struct own_stack){0},
					       1ULL << 31, allocating, 1, &found));
		assert_true(use || (found.flags & SAMPLE_END_MASK) == STACK_TRIMMED);
	}
	assert_int_equal(found.flags & SAMPLE_END_MASK, STACK_COMPLETE);
	map_deinit(&process.shared_stacks);
	shared_stacks_deinit(&shared);
	stream_deinit(&bench.stream);
}

struct block {
	struct event allocation;
	struct path path;
	u32 stack; /* that it was given */
};

/* Some stacks come again, so they are first trimmed and later whole. */
static void flood_with_blocks(u64 seed)
{
	auto_free struct block *held = xcalloc(HELD_BLOCKS, sizeof(*held));
	struct bench bench;
	const struct results *results = &bench.stream.results;
	u64 live = 0;

	bench_init(&bench, seed, 4 * ROOM);

	struct path common = rare_path(&bench);

	for (u64 i = 1; i < EVENTS; i++) {
		struct block *block = &held[random_below(&bench.random, HELD_BLOCKS)];
		struct event freeing = block->allocation;

		if (freeing.kind) {
			freeing.kind = EVENT_FREE;
			freeing.age = i - freeing.time;
			freeing.time = i;
			deliver(&bench, freeing, &block->path);
			assert_int_equal(bench.taken.stack, block->stack);
			live -= freeing.value;
		}
		if (i % 2000 == 0)
			common = rare_path(&bench);
		block->path = i % 5 ? rare_path(&bench) : common;
		block->path.frames[block->path.depth++] = bench.frames[0][0];
		block->allocation = event_of(&bench, EVENT_ALLOCATION, i);
		deliver(&bench, block->allocation, &block->path);
		block->stack = bench.taken.stack;
		live += block->allocation.value;
		assert_int_equal(
			catalog_stack(&results->catalog,
				      allocating_caller(&results->catalog, block->stack, 0))
				.frame,
			block->path.frames[block->path.depth - 2]);
	}
	assert_in_range(heap_of(results)->stack_ends[STACK_TRIMMED], EVENTS / 2, EVENTS);
	assert_int_equal(heap_of(results)->older_frees, 0);
	assert_int_equal(heap_total(heap_of(results), SPACE_HEAP).live.amount, live);
	assert_in_range(results_footprint(results), 2 * ROOM, 4 * ROOM);
	stream_deinit(&bench.stream);
}

static void a_free_gets_the_stack_of_its_allocation(void **state)
{
	for (u64 seed = 0; seed < SEEDS / 2; seed++)
		flood_with_blocks(seed);
}

static void label_sets_do_not_multiply_stacks(void **state)
{
	struct bench bench;
	struct catalog *catalog = &bench.stream.results.catalog;
	struct path paths[100];

	bench_init(&bench, 1, ROOM);
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		paths[i] = random_path(&bench, 10);
		paths[i].frames[9] = bench.frames[2][0];
	}
	for (u64 i = 0; i < 3 * EVENTS; i++) {
		struct event sample = event_of(&bench, EVENT_CPU_SAMPLE, i);
		auto_free char *value = xasprintf("%" PRIu64, random_below(&bench.random, 200));
		struct label_pair pair = {1, catalog_add_string(catalog, value)};

		sample.labels = catalog_add_labels(catalog, &pair, 1);
		deliver(&bench, sample, &paths[random_below(&bench.random, ARRAY_SIZE(paths))]);
		assert_int_equal(bench.taken.labels, sample.labels);
	}
	assert_in_range(results_footprint(&bench.stream.results), ROOM / 2, ROOM);
	stream_deinit(&bench.stream);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(with_room_nothing_is_trimmed),
		cmocka_unit_test(samples_keep_their_room_their_totals_and_their_common_stacks),
		cmocka_unit_test(one_long_wait_keeps_its_stack),
		cmocka_unit_test(a_shared_stack_becomes_whole_by_its_uses),
		cmocka_unit_test(a_free_gets_the_stack_of_its_allocation),
		cmocka_unit_test(label_sets_do_not_multiply_stacks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
