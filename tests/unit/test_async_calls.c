/* The tracker of async calls, on random programs whose true calls are known, and on nonsense. */
#include "features/calls/async_tracker.h"
#include "unit.h"

#define SEEDS 300
#define STEPS 2000
#define TASKS 4
#define MAX_DEPTH 5
#define FUNCTIONS 3

/* Which probes there are, besides those on the tasks. */
enum probes { CHAINS_ONLY, STATES, POLLS };

struct true_call {
	struct async_function function;
	u64 instance, began, ended, running_ns, position;
	bool has_paused;
};

struct task {
	struct true_call calls[MAX_DEPTH];
	size_t depth;
};

struct program {
	struct async_tracker tracker;
	enum probes probes;
	u64 random;
	struct async_moment at;
	struct task tasks[TASKS];
	VEC(struct true_call) ended;
	VEC(struct timed_call) found;
};

static void take_call(void *context, const struct timed_call *call)
{
	assert_in_range(call->running_ns, 0, call->ended - call->began);
	assert_in_range(call->excess_ns, 0, call->ended - call->began);
	vec_push(&((struct program *)context)->found, *call);
}

static void program_init(struct program *program, enum probes probes, u64 seed)
{
	*program = (struct program){{take_call, program}, probes, seed, {.time = 1}};
}

static void program_deinit(struct program *program)
{
	vec_deinit(&program->ended);
	vec_deinit(&program->found);
}

static u64 below(struct program *program, u64 limit)
{
	return random_below(&program->random, limit);
}

static void work(struct program *program, struct task *task)
{
	u64 ns = 1 + below(program, 1000);

	program->at.time += ns;
	for (size_t i = 0; i < task->depth; i++)
		task->calls[i].running_ns += ns;
}

/* Each call at one depth has the same address, as in a loop. */
static void enter(struct program *program, struct task *task)
{
	u32 name = 1 + below(program, FUNCTIONS);
	struct true_call *call = &task->calls[task->depth++];

	*call = (struct true_call){{name, name, program->probes ? RETURNS_SEEN : ENDS_UNSEEN},
				   (uintptr_t)call,
				   program->at.time};
	if (program->probes == STATES)
		async_call_make(&program->tracker, call->function, call->instance, &program->at);
	else if (program->probes == POLLS)
		async_poll_begin(&program->tracker, call->function, call->instance, true,
				 &program->at);
}

static void leave(struct program *program, struct task *task)
{
	struct true_call *call = &task->calls[--task->depth];

	call->ended = program->at.time;
	vec_push(&program->ended, *call);
	if (program->probes)
		async_call_end(&program->tracker, call->function, call->instance, CALL_RETURNED,
			       true, &program->at);
}

/* A call first pauses at its first await, and later at that again or at the next. */
static void pause_task(struct program *program, struct task *task)
{
	struct chain_link links[MAX_DEPTH];

	for (size_t i = task->depth; i--;) {
		struct true_call *call = &task->calls[i];

		call->position += !call->has_paused || below(program, 4);
		call->has_paused = true;
		links[i] = (struct chain_link){call->function, false, call->instance, 0,
					       call->position};
		if (program->probes == POLLS)
			async_poll_end(&program->tracker, call->function, call->instance,
				       &program->at);
	}
	async_task_pause(&program->tracker, (uintptr_t)task,
			 (struct async_chain){links, task->depth, true}, &program->at);
}

static void run_task(struct program *program, struct task *task)
{
	program->at.time += 1 + below(program, 100000);
	program->at.tid = 1 + below(program, 3);
	async_task_run(&program->tracker, (uintptr_t)task, (struct async_function){0}, false,
		       &program->at);
	for (size_t i = 0; program->probes == POLLS && i < task->depth; i++)
		async_poll_begin(&program->tracker, task->calls[i].function,
				 task->calls[i].instance, false, &program->at);
	for (work(program, task); below(program, 3); work(program, task)) {
		if (task->depth && (task->depth == MAX_DEPTH || below(program, 2)))
			leave(program, task);
		else
			enter(program, task);
	}
	pause_task(program, task);
}

static void run_program(struct program *program)
{
	for (struct task *task = program->tasks; task < program->tasks + TASKS; task++)
		async_task_create(&program->tracker, (uintptr_t)task, (struct async_function){0},
				  &program->at);
	for (size_t step = 0; step < STEPS / TASKS; step++)
		run_task(program, &program->tasks[below(program, TASKS)]);
	async_tracker_end_all(&program->tracker, CALL_UNFINISHED, &program->at);
}

static size_t count_open(const struct program *program)
{
	size_t count = 0;

	for (size_t i = 0; i < TASKS; i++)
		count += program->tasks[i].depth;
	return count;
}

static void with_probes_of_their_own_all_calls_are_exact(void **state)
{
	for (u64 seed = 0; seed < SEEDS; seed++) {
		struct program program;

		program_init(&program, seed % 2 ? STATES : POLLS, seed);
		run_program(&program);
		assert_int_equal(program.found.count, program.ended.count + count_open(&program));
		vec_for_each(found, &program.found) {
			size_t index = found - program.found.items;

			assert_int_equal(found->outcome, index < program.ended.count
								 ? CALL_RETURNED
								 : CALL_UNFINISHED);
			if (index >= program.ended.count)
				continue;
			assert_int_equal(found->began, program.ended.items[index].began);
			assert_int_equal(found->ended, program.ended.items[index].ended);
			assert_int_equal(found->running_ns, program.ended.items[index].running_ns);
			assert_int_equal(found->excess_ns, 0);
		}
		program_deinit(&program);
	}
}

static bool is_bounded_by(const struct true_call *call, const struct timed_call *found)
{
	u64 more_ns = (found->ended - found->began) - (call->ended - call->began);

	return call->function.name == found->function.name && call->began >= found->began &&
	       call->ended <= found->ended && more_ns <= found->excess_ns &&
	       found->running_ns == call->running_ns + more_ns;
}

static void by_chains_alone_a_time_is_right_within_its_excess(void **state)
{
	size_t timed = 0, untimed = 0;

	for (u64 seed = 0; seed < SEEDS / 3; seed++) {
		struct program program;

		program_init(&program, CHAINS_ONLY, seed);
		run_program(&program);
		assert_in_range(program.found.count, 1, program.ended.count + count_open(&program));
		vec_for_each(found, &program.found) {
			timed += found->outcome == CALL_RETURNED;
			untimed += found->outcome == CALL_UNTIMED;
			if (found->outcome == CALL_RETURNED)
				assert_non_null(
					vec_find(call, &program.ended, is_bounded_by(call, found)));
		}
		program_deinit(&program);
	}
	assert_true(untimed > 0 && timed > untimed);
}

static void a_call_across_a_loss_has_no_time(void **state)
{
	struct program program;
	struct task *task = program.tasks;

	program_init(&program, POLLS, 0);
	enter(&program, task);
	work(&program, task);
	program.at.drops++;
	leave(&program, task);
	assert_int_equal(program.found.count, 1);
	assert_int_equal(program.found.items->outcome, CALL_UNTIMED);
	async_tracker_end_all(&program.tracker, CALL_UNFINISHED, &program.at);
	program_deinit(&program);
}

static struct async_function any_function(struct program *program)
{
	u32 name = below(program, FUNCTIONS);

	return (struct async_function){name, name, name ? below(program, ENDS_SEEN + 1) : 0};
}

static void do_anything(struct program *program)
{
	struct async_tracker *tracker = &program->tracker;
	const struct async_moment *at = &program->at;
	struct async_function function = any_function(program);
	u64 id = below(program, TASKS), instance = below(program, 4), kind = below(program, 10);
	bool flag = below(program, 2);
	struct chain_link links[MAX_DEPTH];

	for (size_t i = 0; i < MAX_DEPTH; i++)
		links[i] = (struct chain_link){{1 + below(program, 2)},
					       below(program, 2),
					       below(program, 4),
					       below(program, 2),
					       below(program, 3)};
	if (!below(program, 100))
		async_tracker_lose_ends(tracker);
	if (kind == 0)
		async_task_create(tracker, id, function, at);
	else if (kind <= 2)
		async_task_run(tracker, id, function, flag, at);
	else if (kind <= 4)
		async_task_pause(tracker, id,
				 (struct async_chain){links, below(program, MAX_DEPTH), flag}, at);
	else if (kind == 5)
		async_task_end(tracker, id, CALL_RETURNED, at);
	else if (kind == 6)
		async_poll_begin(tracker, function, instance, flag, at);
	else if (kind == 7)
		async_poll_end(tracker, function, instance, at);
	else if (kind == 8)
		async_call_make(tracker, function, instance, at);
	else
		async_call_end(tracker, function, instance, CALL_RETURNED, flag, at);
}

static void any_order_of_events_gives_sound_calls(void **state)
{
	for (u64 seed = 0; seed < SEEDS; seed++) {
		struct program program;

		program_init(&program, CHAINS_ONLY, seed);
		for (size_t step = 0; step < STEPS; step++) {
			program.at = (struct async_moment){1 + step * 10 + below(&program, 30),
							   1 + below(&program, 2), step / 500};
			do_anything(&program);
		}
		async_tracker_end_all(&program.tracker, CALL_UNFINISHED, &program.at);
		vec_for_each(found, &program.found)
			assert_int_not_equal(found->function.name, 0);
		program_deinit(&program);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(with_probes_of_their_own_all_calls_are_exact),
		cmocka_unit_test(by_chains_alone_a_time_is_right_within_its_excess),
		cmocka_unit_test(a_call_across_a_loss_has_no_time),
		cmocka_unit_test(any_order_of_events_gives_sound_calls),
	};

	return cmocka_run_group_tests_name("async calls", tests, NULL, NULL);
}
