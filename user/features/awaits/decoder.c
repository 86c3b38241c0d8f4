/*
 * Samples where tasks are parked, as often as a small part of a core allows. The time for which a
 * task holds a thread comes from that thread's CPU samples and waits.
 */
#include <stdlib.h>
#include <string.h>

#include "features/awaits/readers.h"
#include "features/coroutines/hooks.h"
#include "features/cpu/events.h"
#include "features/dump/events.h"
#include "features/waits/events.h"
#include "os/clock.h"

#define TASKS_PER_SAMPLE 64 /* of each process */
#define TIME_DIVISOR 32	    /* it takes at most this part of a core */
#define WAKING_COST (20 * NS_PER_US)
#define MAX_PERIOD (2 * NS_PER_SECOND)
#define PERIOD_WITHOUT_SAMPLES (10 * NS_PER_MS)
#define PERIOD_FOR_COROUTINES (10 * NS_PER_MS) /* their probes measure most waits exactly */
#define CATCHING_UP 8			       /* a sample stands for at most this part of a gap */
#define SUMMING_TIME (250 * NS_PER_MS)
#define AMBIGUOUS UINT64_MAX

/* It has no padding. */
struct sum_key {
	u32 pid, tid, flags;
	u32 stack, reason, labels;
	u32 location, spawner;
};

struct task_sum {
	struct sum_key key;
	u64 ns;
	double squares; /* of its samples' weights */
};

/* What was seen stands for the time from `from` to `to`, which the records have yet to reach. */
struct sighting {
	struct sum_key key;
	u64 from, to;
	double tasks;
	u64 samples;
};

struct awaits_decoder {
	struct task_readers readers;
	bool is_sampling, takes_running;
	u64 least_period, period, sampled_at, due, last_cost;
	VEC(struct sighting) sightings;
	KEYED_VEC(struct task_sum) sums;
	u64 summed_since;
};

/* One look at one process. */
struct sample {
	struct awaits_decoder *decoder;
	struct read_process *process;
	u32 pid;
	KEYED_VEC(struct sighting) seen;
};

static bool init(void *state)
{
	struct awaits_decoder *decoder = state;
	const struct pipeline *pipeline = pipeline_of(state);
	const struct run *run = pipeline->run;
	bool is_dump = run_has(run, &dump_feature);

	memcpy(decoder->readers.random, &hash_seed, sizeof(decoder->readers.random));
	decoder->takes_running = run_has(run, &awaits_feature);
	decoder->is_sampling =
		decoder->takes_running || (run_has(run, &coroutines_feature) && !is_dump);
	decoder->least_period =
		run->frequency_hz ? NS_PER_SECOND / run->frequency_hz : PERIOD_WITHOUT_SAMPLES;
	if (!decoder->takes_running)
		decoder->least_period = max_u64(decoder->least_period, PERIOD_FOR_COROUTINES);
	return decoder->is_sampling || is_dump;
}

static void deinit(void *state)
{
	struct awaits_decoder *decoder = state;

	task_readers_deinit(&decoder->readers);
	vec_deinit(&decoder->sightings);
	keyed_vec_deinit(&decoder->sums);
}

static void add_sighting(struct sample *sample, struct sum_key key, double tasks)
{
	struct sighting *sighting = keyed_vec_get(&sample->seen, key, {key});

	sighting->tasks += tasks;
	sighting->samples++;
}

/* A thread's stack does not show who awaits its task, so that goes by the others of its kind. */
static void note_awaiter(const struct sample *sample, const struct found_task *task)
{
	const struct catalog *catalog = pipeline_of(sample->decoder)->catalog;
	u32 name = catalog_frame(catalog, outermost_frame_id(catalog, task->view.chain))->name;
	u64 known = map_get(&sample->process->awaiters, name);

	if (task->awaited_by)
		map_put(&sample->process->awaiters, name,
			known && known != task->awaited_by ? AMBIGUOUS : task->awaited_by);
}

static void take_task(void *context, const struct found_task *task)
{
	struct sample *sample = context;
	struct catalog *catalog = pipeline_of(sample->decoder)->catalog;
	const struct task_view *view = &task->view;
	struct sum_key key = {sample->pid,
			      sample->pid,
			      view->awaits_tasks ? TASK_GIVES_WAY : 0,
			      0,
			      view->reason,
			      view->labels,
			      view->location,
			      view->spawner};
	auto_vec struct id_list branches = {0};

	if (view->state == TASK_UNREAD)
		add_sighting(sample, (struct sum_key){key.pid, key.tid, TASK_WAS_UNREAD},
			     task->scale);
	if (view->state != TASK_PARKED)
		return;
	note_awaiter(sample, task);
	list_branches(catalog, task->awaited_by,
		      view->chain ?: catalog_add_stack(catalog, 0, view->location), &branches);
	vec_for_each(branch, &branches) {
		key.stack = *branch;
		add_sighting(sample, key, task->scale);
		key.flags = TASK_IS_BRANCH;
		key.reason = 0;
	}
}

static void take_older(void *context, const struct found_task *task)
{
	const struct sample *sample = context;

	if (task->view.state >= TASK_PARKED)
		expect_older_coroutine(pipeline_of(sample->decoder), sample->pid, task);
}

/* Returns whether it has a runtime with tasks. */
static bool sample_process(struct awaits_decoder *decoder, u32 pid, struct live_process *live,
			   u64 now)
{
	struct pipeline *pipeline = pipeline_of(decoder);
	struct sample sample = {decoder, read_process_in(&decoder->readers, live), pid};
	bool has_tasks = visit_tasks(pipeline, pid, TASKS_PER_SAMPLE, take_task, &sample);

	vec_for_each(sighting, &sample.seen) {
		sighting->from = max_u64(decoder->sampled_at, live->exec_at ?: live->first_seen);
		sighting->to = now;
		vec_push(&decoder->sightings, *sighting);
	}
	keyed_vec_deinit(&sample.seen);
	if (has_tasks && !sample.process->is_listed && misses_older_coroutines(pipeline, live)) {
		visit_tasks(pipeline, pid, ALL_TASKS, take_older, &sample);
		end_older_coroutines(pipeline, pid);
	}
	sample.process->is_listed = has_tasks;
	return has_tasks;
}

static bool sample_all(struct awaits_decoder *decoder, u64 now)
{
	struct pipeline *pipeline = pipeline_of(decoder);
	bool has_tasks = false;

	decoder->sampled_at = max_u64(decoder->sampled_at, pipeline_measured_since(pipeline));
	map_for_each(slot, &pipeline->tasks.processes)
		has_tasks |= slot->key &&
			     sample_process(decoder, slot->key, map_slot_pointer(slot), now);
	decoder->sampled_at = now;
	return has_tasks;
}

/* After this thread was held up, as by DWARF, the next samples share the time that it has missed.
 */
static u64 end_of_sample(const struct awaits_decoder *decoder, u64 now)
{
	u64 start = max_u64(decoder->sampled_at, pipeline_measured_since(pipeline_of(decoder)));
	u64 gap = now - min_u64(now, start);

	return start + min_u64(gap, max_u64(gap / CATCHING_UP, 2 * decoder->period));
}

static u64 poll_tasks(void *state, u64 now)
{
	struct awaits_decoder *decoder = state;

	if (!decoder->is_sampling || now < decoder->due)
		return decoder->is_sampling ? decoder->due : UINT64_MAX;

	u64 began = thread_cpu_time();
	bool has_tasks = sample_all(decoder, end_of_sample(decoder, now));
	u64 cost = thread_cpu_time() - began + WAKING_COST;
	/* A single sample can be slow, as when it has to read DWARF. */
	u64 period =
		max_u64(decoder->least_period, min_u64(cost, decoder->last_cost) * TIME_DIVISOR);

	decoder->last_cost = cost;
	decoder->period = min_u64(period, MAX_PERIOD);
	decoder->sampled_at = has_tasks ? decoder->sampled_at : now;
	/* At random, so that it does not fall in step with the target's timers. */
	decoder->due = now + scaled_amount(decoder->period, 0.5 + erand48(decoder->readers.random));
	return has_tasks ? decoder->due : UINT64_MAX;
}

static void finish(void *state, u64 time)
{
	struct awaits_decoder *decoder = state;

	if (decoder->is_sampling &&
	    max_u64(decoder->sampled_at, pipeline_measured_since(pipeline_of(state))) < time)
		sample_all(decoder, time);
}

static void add_to_sum(struct awaits_decoder *decoder, struct sum_key key, u64 ns, u64 samples)
{
	struct task_sum *sum = keyed_vec_get(&decoder->sums, key, {key});

	add_to(&sum->ns, ns);
	sum->squares += (double)ns * (double)ns / (double)samples;
}

/* Samples of unequal weights tell only as much as fewer equal ones: Kish's effective number. */
static u64 effective_samples(const struct task_sum *sum)
{
	return sum->ns ? scaled_amount(sum->ns, (double)sum->ns / sum->squares) : 1;
}

static void take_thread_time(void *state, struct event *event)
{
	struct awaits_decoder *decoder = state;
	bool is_wait = event->kind == EVENT_WAIT;

	if (!decoder->takes_running || (!is_wait && event->kind != EVENT_CPU_SAMPLE))
		return;

	struct task_view view = running_task_of(pipeline_of(state), event);
	bool is_blocked = is_wait && wait_kind_of(event) == WAIT_BLOCKED;
	struct sum_key key = {
		event->pid, event->tid,	 TASK_HOLDS_THREAD | (is_blocked ? TASK_IS_BLOCKED : 0),
		view.chain, view.reason, view.labels};

	if (view.chain)
		add_to_sum(decoder, key, event->value, 1);
}

/* Gives it its location, and puts it under its awaiter. */
static void place_running(struct awaits_decoder *decoder, struct sum_key *key)
{
	struct pipeline *pipeline = pipeline_of(decoder);
	struct live_process *live = map_get_pointer(&pipeline->tasks.processes, key->pid);
	u32 frames[MAX_STACK_DEPTH];
	size_t depth = catalog_stack_frames(pipeline->catalog, key->stack, frames);
	struct frame root = *catalog_frame(pipeline->catalog, frames[0]);
	u64 awaiter =
		live ? map_get(&read_process_in(&decoder->readers, live)->awaiters, root.name) : 0;

	key->location = catalog_add_frame(pipeline->catalog, (struct frame){.name = root.name});
	if (awaiter != AMBIGUOUS)
		key->stack = catalog_add_frames(pipeline->catalog, awaiter, frames, depth);
}

static void emit_sums(struct awaits_decoder *decoder, u64 time)
{
	struct pipeline *pipeline = pipeline_of(decoder);

	vec_for_each(sum, &decoder->sums) {
		struct sum_key key = sum->key;

		if (key.flags & TASK_HOLDS_THREAD)
			place_running(decoder, &key);

		const u32 origin[] = {key.spawner, key.location};

		pipeline_emit(
			pipeline,
			&(struct event){time, sum->ns, effective_samples(sum), EVENT_TASK_TIME,
					.flags = key.flags, .pid = key.pid, .tid = key.tid,
					.stack = without_addresses(pipeline->catalog, key.stack),
					.labels = key.labels, .text = key.reason,
					.peer_stack = catalog_add_frames(
						pipeline->catalog, 0, origin, ARRAY_SIZE(origin))},
			NULL);
	}
	keyed_vec_deinit(&decoder->sums);
	decoder->summed_since = time;
}

static void flush(void *state, enum flush_cause cause, u64 time)
{
	struct awaits_decoder *decoder = state;
	struct pipeline *pipeline = pipeline_of(state);

	if (cause == FLUSH_BATCH && time < decoder->summed_since + SUMMING_TIME)
		return;
	vec_for_each(sighting, &decoder->sightings) {
		u64 from = max_u64(sighting->from, pipeline_measured_since(pipeline)),
		    until = min_u64(sighting->to, time);

		if (from < until)
			add_to_sum(decoder, sighting->key,
				   scaled_amount(until - from, sighting->tasks), sighting->samples);
		sighting->from = max_u64(from, until);
	}
	vec_keep_if(sighting, &decoder->sightings, sighting->from < sighting->to);
	emit_sums(decoder, time);
}

static void renew(void *state, const struct catalog *old)
{
	struct awaits_decoder *decoder = state;
	struct catalog *catalog = pipeline_of(state)->catalog;

	vec_for_each(sighting, &decoder->sightings) {
		struct sum_key *key = &sighting->key;

		key->stack = catalog_copy_stack(catalog, old, key->stack);
		key->reason = catalog_copy_string(catalog, old, key->reason);
		key->labels = catalog_copy_labels(catalog, old, key->labels);
		key->location = catalog_copy_frame(catalog, old, key->location);
		key->spawner = catalog_copy_frame(catalog, old, key->spawner);
	}
	task_readers_renew(&decoder->readers);
}

const struct decoder awaits_decoder = {
	.size = sizeof(struct awaits_decoder),
	.process_size = sizeof(struct read_process),
	.init = init,
	.deinit = deinit,
	.deinit_process = read_process_deinit,
	.annotate = take_thread_time,
	.flush = flush,
	.poll = poll_tasks,
	.finish = finish,
	.renew = renew,
};
