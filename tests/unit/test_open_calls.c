/* Random programs, played to the pairing of calls and checked against what really happened. */
#include "features/calls/open_calls.h"
#include "unit.h"

#define SEEDS 300
#define STEPS 2000
#define FIBERS 3
#define MAX_DEPTH 40
#define NAMES 4
#define FRAME_SIZE 64
#define STACK_SPACING (1 << 20)

struct true_call {
	u64 began, ended, level;
	u64 children_ns;
	enum call_outcome outcome;
	u32 name;
	bool is_seen, is_reported;
};

struct fiber {
	u32 open[MAX_DEPTH];
	size_t depth;
};

struct world {
	u64 random, now;
	bool loses, hides_detours;
	u32 drops;
	struct open_calls calls;
	struct fiber fibers[FIBERS], *running;
	u64 parked_at[FIBERS];
	struct true_call truth[STEPS];
	u32 count;
	size_t timed, untimed;
};

static const char functions[NAMES];

static void check_end(void *context, const struct open_call *call, enum call_outcome outcome,
		      u64 time)
{
	struct world *world = context;
	struct true_call *truth = &world->truth[call->stack];

	assert_false(truth->is_reported);
	truth->is_reported = true;
	++*(outcome == CALL_UNTIMED ? &world->untimed : &world->timed);
	if (!world->loses && !world->hides_detours) {
		assert_int_equal(outcome, truth->outcome);
		assert_int_equal(time, truth->ended);
		assert_int_equal(call->children_ns, truth->children_ns);
	} else if (outcome == CALL_RETURNED) {
		assert_int_equal(truth->outcome, CALL_RETURNED);
		assert_int_equal(time, truth->ended);
	}
}

static struct true_call *top_of(struct world *world)
{
	return world->running->depth
		       ? &world->truth[world->running->open[world->running->depth - 1]]
		       : NULL;
}

static u64 level_below(struct world *world)
{
	return (top_of(world) ? top_of(world)->level
			      : (u64)(world->running - world->fibers + 2) * STACK_SPACING) -
	       FRAME_SIZE;
}

/* Whether the record of it gets through. */
static bool happens_at(struct world *world, u64 level, struct probe_moment *at)
{
	*at = (struct probe_moment){world->now, .cfa = level, .tid = 7, .drops = world->drops};

	bool is_lost = world->loses && !random_below(&world->random, 20);

	world->drops += is_lost;
	return !is_lost;
}

static void enter(struct world *world, bool is_tail_call)
{
	u64 level = is_tail_call ? top_of(world)->level : level_below(world);
	struct true_call *truth = &world->truth[world->count];
	u32 name = random_below(&world->random, NAMES);
	struct call_entry entry = {.return_address = level + 1,
				   .function = &functions[name],
				   .name = name,
				   .is_end_probed = true,
				   .has_tail_calls = !world->hides_detours};

	*truth = (struct true_call){world->now, .level = level, .name = name};
	world->running->open[world->running->depth++] = world->count;
	truth->is_seen = happens_at(world, level, &entry.at);
	if (truth->is_seen)
		open_calls_enter(&world->calls, &entry)->stack = world->count;
	world->count++;
}

static void end_up_to(struct world *world, u64 level, enum call_outcome outcome)
{
	for (struct true_call *truth; (truth = top_of(world)) && truth->level <= level;) {
		truth->ended = world->now;
		truth->outcome = outcome;
		world->running->depth--;
		if (top_of(world))
			top_of(world)->children_ns += truth->ended - truth->began;
	}
}

static void leave(struct world *world)
{
	const struct true_call *truth = top_of(world);
	/* BPF does not always remember. */
	struct call_exit exit = {.entered_at = random_below(&world->random, 4) ? truth->began : 0,
				 .function = &functions[truth->name]};

	end_up_to(world, truth->level, CALL_RETURNED);
	if (happens_at(world, truth->level, &exit.at))
		open_calls_exit(&world->calls, &exit);
}

static void unwind(struct world *world)
{
	u64 level =
		world->truth[world->running
				     ->open[random_below(&world->random, world->running->depth)]]
			.level;
	struct probe_moment at;

	end_up_to(world, level, CALL_UNWOUND);
	if (!world->hides_detours && happens_at(world, level, &at))
		open_calls_unwind(&world->calls, &at);
}

static void switch_fiber(struct world *world)
{
	size_t from = world->running - world->fibers,
	       to = (from + 1 + random_below(&world->random, FIBERS - 1)) % FIBERS;
	struct probe_moment at;

	world->parked_at[from] = level_below(world);
	if (!world->hides_detours && happens_at(world, world->parked_at[from], &at))
		open_calls_switch(&world->calls, &at, world->parked_at[to] + sizeof(u64));
	world->running = &world->fibers[to];
}

static void take_step(struct world *world)
{
	u64 choice = random_below(&world->random, 20);
	size_t depth = world->running->depth;

	world->now += 1 + random_below(&world->random, 100);
	if (choice == 0)
		switch_fiber(world);
	else if (choice == 1 && depth)
		unwind(world);
	else if (depth == MAX_DEPTH || (choice < 9 && depth))
		leave(world);
	else
		enter(world, choice == 19 && depth && !world->hides_detours);
}

/* Returns the share of the calls that got a time. */
static double play(bool loses, bool hides_detours)
{
	size_t timed = 0, all = 0;

	for (u64 seed = 0; seed < SEEDS; seed++) {
		auto_free struct world *world = NEW(struct world);

		*world = (struct world){seed, .loses = loses, .hides_detours = hides_detours,
					.calls = {check_end, world, .frames_are_ordered = true}};
		world->running = world->fibers;
		for (size_t step = 0; step < STEPS; step++)
			take_step(world);
		for (world->running = world->fibers; world->running < world->fibers + FIBERS;
		     world->running++)
			end_up_to(world, UINT64_MAX, CALL_UNFINISHED);
		open_calls_end_all(&world->calls, CALL_UNFINISHED, world->now, world->drops);
		for (u32 i = 0; i < world->count; i++)
			assert_int_equal(world->truth[i].is_reported, world->truth[i].is_seen);
		timed += world->timed;
		all += world->timed + world->untimed;
	}
	return (double)timed / (double)all;
}

static void with_all_seen_every_call_is_right(void **state)
{
	assert_true(play(false, false) == 1);
}

static void after_losses_no_return_is_given_a_wrong_time(void **state)
{
	assert_true(play(true, false) > 0.6);
}

static void nor_after_jumps_and_switches_that_no_probe_saw(void **state)
{
	assert_true(play(false, true) > 0.6);
	assert_true(play(true, true) > 0.5);
}

static void count_untimed(void *context, const struct open_call *call, enum call_outcome outcome,
			  u64 time)
{
	*(size_t *)context += outcome == CALL_UNTIMED;
}

static void an_endless_chain_of_tail_calls_is_bounded(void **state)
{
	size_t untimed = 0;
	struct open_calls calls = {count_untimed, &untimed, .frames_are_ordered = true};
	struct call_entry entry = {
		{.cfa = 4096, .tid = 1}, 1, .is_end_probed = true, .has_tail_calls = true};

	while (entry.at.time++ < MAX_OPEN_CALLS + 10)
		open_calls_trim(&calls, open_calls_enter(&calls, &entry));
	assert_int_equal(calls.count, MAX_OPEN_CALLS);
	open_calls_exit(&calls, &(struct call_exit){entry.at, entry.at.time - 1});
	assert_int_equal(calls.count, 0);
	assert_int_equal(untimed, 10);
	open_calls_end_all(&calls, CALL_UNFINISHED, 0, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(with_all_seen_every_call_is_right),
		cmocka_unit_test(after_losses_no_return_is_given_a_wrong_time),
		cmocka_unit_test(nor_after_jumps_and_switches_that_no_probe_saw),
		cmocka_unit_test(an_endless_chain_of_tail_calls_is_bounded),
	};

	return cmocka_run_group_tests_name("open calls", tests, NULL, NULL);
}
