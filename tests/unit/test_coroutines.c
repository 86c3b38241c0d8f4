/* The engine on a fake clock: known scenes, odd streams, and random ones. */
#include "features/coroutines/coroutines.h"
#include "features/coroutines/engine.h"
#include "unit.h"

#define MS 1000000ULL
#define SEEDS 200
#define STEPS 3000
#define THREADS 3
#define IDS 12

struct stage {
	struct results results;
	struct lineages lineages;
	struct coroutine_engine engine;
	struct coroutines sums;
	struct buffer payload;
	u64 now;
	u32 tid, drops;
	size_t stalls;
	bool nests; /* children start within their parent, and not from the scheduler */
};

static void add_event(void *context, struct event *event, struct details *details)
{
	struct stage *stage = context;

	event->payload = encode_details(details, &stage->payload);
	stage->stalls += event->kind == EVENT_STALL;
	coroutines_analyzer.take(&stage->sums, &stage->results, event);
}

static void stage_init(struct stage *stage, bool nests)
{
	*stage = (struct stage){.now = MS, .tid = 1, .nests = nests};
	results_init(&stage->results);
	stage->lineages.catalog = &stage->results.catalog;
	stage->engine = (struct coroutine_engine){&stage->lineages, 0, add_event, stage};
}

static void end(struct stage *stage)
{
	coroutines_end_all(&stage->engine, stage->now, stage->drops);
}

static void stage_deinit(struct stage *stage)
{
	end(stage);
	coroutines_analyzer.deinit(&stage->sums);
	map_deinit(&stage->lineages.known);
	results_deinit(&stage->results);
	buffer_deinit(&stage->payload);
}

#define auto_stage __attribute__((cleanup(stage_deinit)))

static u32 location(struct stage *stage, const char *name)
{
	return catalog_add_frame(
		&stage->results.catalog,
		(struct frame){.name = catalog_add_string(&stage->results.catalog, name)});
}

static void report_with(struct stage *stage, enum transition_kind kind, u64 id, const char *name,
			u32 flags)
{
	coroutines_take(&stage->engine,
			&(struct transition){kind, flags, stage->now, id, stage->tid, stage->drops,
					     .location = name ? location(stage, name) : 0});
}

static void report(struct stage *stage, enum transition_kind kind, u64 id)
{
	report_with(stage, kind, id, NULL, 0);
}

static void pass(struct stage *stage, u64 milliseconds)
{
	stage->now += milliseconds * MS;
}

static void run_for(struct stage *stage, u64 id, u64 milliseconds)
{
	report(stage, TRANSITION_RUNNING, id);
	pass(stage, milliseconds);
}

/* Leaves the child running. The parent is then paused, or still running around it. */
static void start_child(struct stage *stage, u64 parent, u64 child, const char *name)
{
	report_with(stage, TRANSITION_CREATED, child, name, 0);
	if (!stage->nests)
		report(stage, TRANSITION_PAUSED, parent);
	report(stage, TRANSITION_RUNNING, child);
}

static const struct coroutine_row *row(struct stage *stage, const char *name)
{
	u64 index = map_get(&stage->sums.by_frame, location(stage, name));

	assert_true(index);
	return &stage->sums.rows.items[index - 1];
}

static u64 life(struct stage *stage, const char *name, enum life_event what)
{
	return row(stage, name)->sums[SUM_LIFE + what];
}

static void expect(struct stage *stage, const char *name, u64 exec, u64 children, u64 wall)
{
	assert_int_equal(row(stage, name)->sums[SUM_EXEC], exec * MS);
	assert_int_equal(row(stage, name)->sums[SUM_CHILDREN_EXEC], children * MS);
	assert_int_equal(row(stage, name)->sums[SUM_WALL], wall * MS);
}

/* Each works 10 before and after the next. The innermost waits 50. */
static void play_levels(struct stage *stage, const char *const *names, u64 depth)
{
	for (u64 id = 1; id <= depth; id++) {
		start_child(stage, id - 1, id, names[id - 1]);
		pass(stage, 10);
	}
	for (u64 id = depth; id; id--)
		report(stage, TRANSITION_PAUSED, id);
	pass(stage, 50);
	for (u64 id = depth; id; id--) {
		run_for(stage, id, 10);
		report(stage, TRANSITION_COMPLETED, id);
	}
}

static void awaiting(void **state)
{
	static const char *const names[] = {"top", "middle", "leaf"};

	for (u64 scene = 0; scene < 6; scene++) {
		auto_stage struct stage stage;
		u64 depth = scene / 2 + 1;

		stage_init(&stage, scene % 2);
		play_levels(&stage, names + 3 - depth, depth);
		expect(&stage, "leaf", 20, 0, 70);
		assert_int_equal(row(&stage, "leaf")->run_max_ns, 10 * MS);
		if (depth > 1)
			expect(&stage, "middle", 20, 20, 90);
		if (depth > 2)
			expect(&stage, "top", 20, 40, 110);
	}
}

static void children_outlive_their_parent(void **state)
{
	for (int nests = 0; nests < 2; nests++) {
		auto_stage struct stage stage;

		stage_init(&stage, nests);
		start_child(&stage, 0, 1, "parent");
		pass(&stage, 10);
		for (u64 id = 2; id <= 3; id++) {
			report_with(&stage, TRANSITION_CREATED, id, "child", 0);
			if (nests) {
				report(&stage, TRANSITION_RUNNING, id);
				report(&stage, TRANSITION_PAUSED, id);
			}
		}
		report(&stage, TRANSITION_COMPLETED, 1);
		for (u64 id = 2; id <= 3; id++) {
			run_for(&stage, id, 10);
			report(&stage, TRANSITION_COMPLETED, id);
		}
		expect(&stage, "parent", 10, 20, 10);
	}
}

static void the_largest_of_three(void **state)
{
	for (int nests = 0; nests < 2; nests++) {
		auto_stage struct stage stage;

		stage_init(&stage, nests);
		start_child(&stage, 0, 1, "parent");
		for (int i = 0; i < 3; i++) {
			start_child(&stage, 1, 2, "child");
			pass(&stage, i == 1 ? 50 : 10);
			report(&stage, TRANSITION_COMPLETED, 2);
			report(&stage, TRANSITION_RUNNING, 1);
		}
		end(&stage);
		assert_int_equal(finished_of(row(&stage, "child")), 3);
		assert_int_equal(row(&stage, "child")->exec_max_ns, 50 * MS);
		expect(&stage, "parent", 0, 70, 0);
		assert_int_equal(row(&stage, "parent")->live, 1);
	}
}

static void a_location_is_not_its_own_child(void **state)
{
	for (int nests = 0; nests < 2; nests++) {
		auto_stage struct stage stage;

		stage_init(&stage, nests);
		for (u64 id = 1; id <= 3; id++) {
			start_child(&stage, id - 1, id, "again");
			pass(&stage, 10);
		}
		end(&stage);
		expect(&stage, "again", 30, 0, 0);
	}
}

static void an_endless_chain_takes_no_more_memory(void **state)
{
	static const char *const names[] = {"ping", "pong"};
	auto_stage struct stage stage;

	stage_init(&stage, false);
	for (u64 id = 1; id <= 100000; id++) {
		report_with(&stage, TRANSITION_CREATED, id, names[id % 2], 0);
		report(&stage, TRANSITION_COMPLETED, id - 1);
		run_for(&stage, id, 1);
	}
	assert_int_equal(stage.engine.coroutines.count, 1);
	assert_in_range(stage.results.catalog.stacks.count, 1, 10);
	end(&stage);
	assert_int_equal(stage.stalls, 100000);
	assert_int_equal(row(&stage, "pong")->sums[SUM_CHILDREN_EXEC], 50000 * MS);
	assert_int_equal(row(&stage, "ping")->sums[SUM_CHILDREN_EXEC], 49999 * MS);
}

static void few_brief_runs_are_stalls_and_each_counts_once(void **state)
{
	auto_stage struct stage stage;

	stage_init(&stage, false);
	report_with(&stage, TRANSITION_CREATED, 1, "busy", 0);
	for (int run = 1; run <= 10000; run++) {
		report(&stage, TRANSITION_RUNNING, 1);
		stage.now += run % 100 ? USUAL_STALL_NS - 1 : USUAL_STALL_NS;
		report(&stage, TRANSITION_PAUSED, 1);
	}
	assert_in_range(stage.stalls, 100, 200);
	assert_int_equal(stage.sums.stalls.sums.count, 1);
	assert_int_equal(stage.sums.stalls.sums.items->count, 100);
	assert_int_equal(stage.sums.stalls.sums.items->total_ns, 100 * USUAL_STALL_NS);
}

static void what_real_streams_hold(void **state)
{
	auto_stage struct stage stage;

	stage_init(&stage, false);
	report_with(&stage, TRANSITION_RUNNING, 1, "old", 0);
	pass(&stage, 10);
	/* Its next thread tells before the last has. */
	stage.tid = 2;
	run_for(&stage, 1, 5);
	stage.tid = 1;
	report(&stage, TRANSITION_PAUSED, 1);
	pass(&stage, 5);
	stage.tid = 2;
	report(&stage, TRANSITION_COMPLETED, 1);
	report(&stage, TRANSITION_PAUSED, 1);

	report_with(&stage, TRANSITION_CREATED, 1, "reused", IS_READY);
	pass(&stage, 3);
	run_for(&stage, 1, 1);
	report(&stage, TRANSITION_PAUSED, 1);
	pass(&stage, 6);
	report(&stage, TRANSITION_CANCELLED, 1);
	report_with(&stage, TRANSITION_STILLBORN, 0, "reused", 0);

	start_child(&stage, 0, 1, "lossy");
	pass(&stage, 100);
	stage.drops++;
	report(&stage, TRANSITION_PAUSED, 1);
	end(&stage);

	expect(&stage, "old", 20, 0, 0);
	assert_true(life(&stage, "old", LIFE_ADOPTED) == 1 && !life(&stage, "old", LIFE_STILLBORN));
	assert_true(finished_of(row(&stage, "old")) == 1 && !row(&stage, "old")->live);
	expect(&stage, "reused", 1, 0, 10);
	assert_int_equal(row(&stage, "reused")->sums[SUM_WAKE_DELAY], 3 * MS);
	assert_true(life(&stage, "reused", LIFE_CANCELLED) == 1 &&
		    life(&stage, "reused", LIFE_STILLBORN) == 1);
	assert_int_equal(finished_of(row(&stage, "reused")), 1);
	expect(&stage, "lossy", 0, 0, 0);
}

/* Any transition of any ID on any thread. Apart from the engine, it notes who is where. */
static void play_at_random(u64 random, bool loses)
{
	static const char *const names[] = {"a", "b", "c", "d"};
	u32 runner[IDS] = {0};
	u64 covered = 0, exec = 0;
	auto_stage struct stage stage;

	stage_init(&stage, false);
	for (int step = 0; step < STEPS; step++) {
		enum transition_kind kind =
			random_below(&random, 3) ? TRANSITION_RUNNING + random_below(&random, 2)
						 : random_below(&random, TRANSITION_STILLBORN + 1);
		u64 id = random_below(&random, IDS), gap = random_below(&random, 4);
		u32 busy = 0;

		stage.tid = 1 + random_below(&random, THREADS);
		if (loses && !random_below(&random, 20))
			stage.drops++;
		else
			report_with(&stage, kind, id, names[random_below(&random, 4)], 0);
		if (kind == TRANSITION_RUNNING)
			runner[id] = stage.tid;
		else if (kind == TRANSITION_PAUSED)
			runner[id] = runner[id] == stage.tid ? 0 : runner[id];
		else if (kind != TRANSITION_WOKEN && kind != TRANSITION_STILLBORN)
			runner[id] = 0;
		for (size_t i = 0; i < IDS; i++)
			busy |= 1U << runner[i];
		covered += gap * MS * __builtin_popcount(busy >> 1);
		pass(&stage, gap);
	}
	end(&stage);
	vec_for_each(found, &stage.sums.rows) {
		const u64 *lives = found->sums + SUM_LIFE;

		exec += found->sums[SUM_EXEC];
		assert_int_equal(lives[LIFE_CREATED] + lives[LIFE_ADOPTED],
				 finished_of(found) + found->live);
		assert_true(found->run_max_ns <= found->exec_max_ns);
	}
	vec_for_each(found, &stage.sums.rows)
		assert_true(found->sums[SUM_EXEC] + found->sums[SUM_CHILDREN_EXEC] <= exec);
	assert_in_range(exec, loses ? 1 : covered, covered);
}

static void exec_adds_up_to_the_time_covered(void **state)
{
	for (u64 seed = 0; seed < SEEDS; seed++)
		play_at_random(seed, false);
}

static void losses_never_add_time(void **state)
{
	for (u64 seed = 0; seed < SEEDS; seed++)
		play_at_random(seed, true);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(awaiting),
		cmocka_unit_test(children_outlive_their_parent),
		cmocka_unit_test(the_largest_of_three),
		cmocka_unit_test(a_location_is_not_its_own_child),
		cmocka_unit_test(an_endless_chain_takes_no_more_memory),
		cmocka_unit_test(few_brief_runs_are_stalls_and_each_counts_once),
		cmocka_unit_test(what_real_streams_hold),
		cmocka_unit_test(exec_adds_up_to_the_time_covered),
		cmocka_unit_test(losses_never_add_time),
	};

	return cmocka_run_group_tests_name("coroutines", tests, NULL, NULL);
}
