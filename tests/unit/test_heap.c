/* Random programs, played to the live blocks and summed, against what they really did. */
#include "analysis/results.h"
#include "features/heap/heap.h"
#include "features/heap/live_allocations.h"
#include "model/sink.h"
#include "unit.h"

#define SEEDS 100
#define STEPS 3000
#define THREADS 3
#define SLOTS 40
#define SLOT_SIZE 64
#define PAGES 64
#define SITES 5

struct world {
	u64 random, now;
	struct results results;
	struct live_allocations live;
	struct heap heap;
	struct sink *checker;
	struct buffer payload, faults;
	u32 stacks[SITES];
};

static void add_event(void *context, struct event *event, const struct details *details)
{
	struct world *world = context;

	event->payload = encode_details(details, &world->payload);
	heap_analyzer.take(&world->heap, &world->results, event);
	world->checker->take(world->checker, event, NULL);
}

static void world_init(struct world *world, u64 seed)
{
	struct allocation_output output = {add_event, world};

	*world = (struct world){seed, 1, .live = {output}};
	results_init(&world->results);
	world->checker = create_heap_checker(&world->results, &world->faults);
	for (u32 i = 0; i < SITES; i++)
		world->stacks[i] = catalog_add_stack(
			&world->results.catalog, 0,
			catalog_add_frame(&world->results.catalog, (struct frame){.line = i + 1}));
}

static void world_deinit(struct world *world)
{
	allocations_deinit(&world->live);
	heap_analyzer.deinit(&world->heap);
	world->checker->destroy(world->checker);
	results_deinit(&world->results);
	buffer_deinit(&world->faults);
	buffer_deinit(&world->payload);
}

#define auto_world __attribute__((cleanup(world_deinit)))

static struct allocation new_allocation(struct world *world, u64 address, u64 size, u32 tid,
					u32 flags)
{
	return (struct allocation){world->now, address, size,
				   .origin = {world->stacks[random_below(&world->random, SITES)],
					      .tid = tid, .flags = flags}};
}

/* An allocator that gives out any free slot, at any offset within it. */
struct truth {
	struct {
		u64 address, size; /* 0 if it is free */
		bool is_moving;
	} slots[SLOTS];
	struct {
		bool is_moving, will_fail;
		size_t slot;
	} threads[THREADS + 1];
	u64 allocs, bytes, frees;
};

static void allocate_in(struct world *world, struct truth *truth, size_t slot, u32 tid)
{
	u64 address = (slot + 1) * SLOT_SIZE + 16 * random_below(&world->random, 2);
	struct allocation block =
		new_allocation(world, address, random_below(&world->random, 48), tid, 0);

	truth->slots[slot].address = address;
	truth->slots[slot].size = block.size;
	truth->allocs++;
	truth->bytes += block.size;
	allocations_add(&world->live, &block);
}

static void settle(struct world *world, struct truth *truth, u32 tid)
{
	allocations_settle_move(&world->live, !truth->threads[tid].will_fail,
				(struct freeing){world->now, tid});
	truth->slots[truth->threads[tid].slot].is_moving &= !truth->threads[tid].will_fail;
	truth->threads[tid].is_moving = false;
}

static void take_step(struct world *world, struct truth *truth)
{
	u32 tid = 1 + random_below(&world->random, THREADS);
	size_t slot = random_below(&world->random, SLOTS);
	u64 address = truth->slots[slot].address;
	struct freeing at = {world->now += random_below(&world->random, 1000000), tid};

	if (truth->threads[tid].is_moving) {
		settle(world, truth, tid);
	} else if (!address) {
		allocate_in(world, truth, slot, tid);
	} else if (!truth->slots[slot].is_moving) {
		bool moves = random_below(&world->random, 2),
		     fails = moves && random_below(&world->random, 2);

		assert_true(moves ? allocations_begin_move(&world->live, address, at)
				  : allocations_free(&world->live, (struct allocation_key){address},
						     at));
		truth->threads[tid] = (__typeof__(truth->threads[0])){moves, fails, slot};
		truth->slots[slot].is_moving = fails;
		truth->slots[slot].address = fails ? address : 0;
		truth->frees += !fails;
	}
}

static void blocks_add_up(void **state)
{
	for (u64 seed = 0; seed < SEEDS; seed++) {
		auto_world struct world world;
		struct truth truth = {0};
		u64 live_bytes = 0, peak = 0;

		world_init(&world, seed);
		for (int step = 0; step < STEPS; step++) {
			take_step(&world, &truth);
			peak = max_u64(peak, world.live.heap_bytes);
		}
		for (u32 tid = 1; tid <= THREADS; tid++)
			if (truth.threads[tid].is_moving)
				settle(&world, &truth, tid);
		for (size_t slot = 0; slot < SLOTS; slot++)
			live_bytes += truth.slots[slot].address ? truth.slots[slot].size : 0;

		struct heap_sums total = heap_total(&world.heap, SPACE_HEAP);

		assert_int_equal(total.allocated.count, truth.allocs);
		assert_int_equal(total.allocated.amount, truth.bytes);
		assert_int_equal(total.frees, truth.frees);
		assert_int_equal(total.live.amount, live_bytes);
		assert_int_equal(world.heap.peak, peak);
		assert_int_equal(total.at_peak, peak);
		assert_true(world.checker->finish(world.checker, NULL));
		assert_int_equal(world.faults.size + world.heap.older_frees, 0);
		assert_in_range(world.live.stored.count, 1, SLOTS + THREADS);

		allocations_free_all(&world.live, (struct freeing){world.now, 1, FREED_BY_EXEC});
		total = heap_total(&world.heap, SPACE_HEAP);
		assert_true(!total.live.count && !world.heap.held && total.frees == truth.frees);
	}
}

static void mappings_add_up_by_the_page(void **state)
{
	for (u64 seed = 0; seed < SEEDS; seed++) {
		auto_world struct world world;
		u32 owners[PAGES] = {0};

		world_init(&world, seed);
		for (u32 step = 1; step < STEPS / 10; step++, world.now++) {
			u64 first = random_below(&world.random, PAGES);
			u64 size = 1 + random_below(&world.random, min_u64(PAGES - first, 20));
			struct allocation mapping = new_allocation(
				&world, first, size, 1, SPACE_MAPPING << ALLOC_SPACE_SHIFT);
			bool maps = random_below(&world.random, 2);

			mappings_remove(&world.live, (struct range){first, first + size},
					(struct freeing){world.now, 1}, UINT64_MAX);
			if (maps)
				mappings_add(&world.live, &mapping);
			for (u64 page = first; page < first + size; page++)
				owners[page] = maps ? step : 0;
		}

		struct heap_sums total = heap_total(&world.heap, SPACE_MAPPING);
		struct map distinct = {0};
		u64 pages = 0;

		for (size_t page = 0; page < PAGES; page++) {
			pages += !!owners[page];
			if (owners[page])
				map_put(&distinct, owners[page], true);
		}
		assert_int_equal(total.live.amount, pages);
		assert_int_equal(total.live.count, distinct.count);
		assert_int_equal(world.heap.peak, 0);
		map_deinit(&distinct);
	}
}

static void samples_are_unbiased(void **state)
{
	static const u64 sizes[] = {1000, 300000, 700000, 50000000};

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		auto_world struct world world;
		u64 count = sizes[i] < 10000 ? 5000000 : 20000;
		double chance = sampling_chance(sizes[i], 512 * KIB);

		world_init(&world, i);
		for (; world.now <= count; world.now++) {
			if (chance_at(world.now) >= chance)
				continue;

			struct allocation block =
				new_allocation(&world, world.now << 32, sizes[i], 1, 0);

			block.scale = 1 / chance;
			allocations_add(&world.live, &block);
		}

		struct weight all = heap_total(&world.heap, SPACE_HEAP).allocated;

		assert_in_range(all.count, count * 96 / 100, count * 104 / 100);
		assert_in_range(all.amount / sizes[i], count * 96 / 100, count * 104 / 100);
		allocations_free_all(&world.live, (struct freeing){world.now, 1});
		assert_int_equal(heap_total(&world.heap, SPACE_HEAP).frees, all.count);
	}
}

/* Its blocks stay, and are born at even steps until the run's end. */
static bool is_suspect(u64 blocks, u64 run_ns)
{
	struct heap_sites sites = {0};

	vec_push(&sites.list, {0});
	for (u64 i = 1; i <= blocks; i++)
		heap_sites_allocate(&sites, 0, run_ns * i / blocks, 4096);

	bool keeps_growing = site_keeps_growing(&sites, 0, 0);

	keyed_vec_deinit(&sites.list);
	return keeps_growing;
}

static void a_few_stray_blocks_are_no_leak(void **state)
{
	for (u64 run_ns = 10 * NS_PER_MS; run_ns < 1000 * NS_PER_SECOND; run_ns += run_ns / 3)
		for (u64 blocks = 1; blocks < 50; blocks++)
			assert_int_equal(is_suspect(blocks, run_ns), blocks >= 5);
}

static bool leaks_beside_collections_of(u32 pid)
{
	auto_world struct world world;

	world_init(&world, 1);
	for (u64 round = 1; round <= 100; round++) {
		struct event block = {round * NS_PER_MS,	   64,
				      .kind = EVENT_ALLOCATION,	   .pid = 1,
				      .flags = ALLOC_IS_COLLECTED, .stack = world.stacks[0]};

		heap_analyzer.take(&world.heap, &world.results, &block);
		if (round % 10 == 0)
			heap_analyzer.take(
				&world.heap, &world.results,
				&(struct event){block.time, 1, .kind = EVENT_GC, .pid = pid});
	}

	auto_free u64 *swept_until = heap_sweep_times(&world.heap);

	assert_int_equal(heap_awaits_collection(&world.heap), pid != 1);
	assert_in_range(heap_unswept_bytes(&world.heap), (pid == 1 ? 10 : 100) * 64,
			(pid == 1 ? 15 : 100) * 64);
	return site_keeps_growing(&world.heap.sites, 0, *swept_until);
}

static void only_its_own_collections_show_that_a_process_leaks(void **state)
{
	assert_true(leaks_beside_collections_of(1));
	assert_false(leaks_beside_collections_of(2));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(blocks_add_up),
		cmocka_unit_test(mappings_add_up_by_the_page),
		cmocka_unit_test(samples_are_unbiased),
		cmocka_unit_test(a_few_stray_blocks_are_no_leak),
		cmocka_unit_test(only_its_own_collections_show_that_a_process_leaks),
	};

	return cmocka_run_group_tests_name("heap", tests, NULL, NULL);
}
