/*
 * BPF reports a wait when it ends, so this looks for those in progress, and takes the stacks of
 * threads that were asleep before we came. Under load, it has short waits sampled.
 */
#include "collect/source.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "abi/stack_end.h"
#include "abi/waits.h"
#include "base/io.h"
#include "collect/layout_tracker.h"
#include "collect/task_records.h"
#include "features/awaits/events.h"
#include "features/coroutines/hooks.h"
#include "features/dump/events.h"
#include "features/waits/events.h"
#include "os/clock.h"
#include "process/sleeper_reading.h"
#include "programs.skel.h"

/* Together these keep a part of a wait within MAX_EVENT_SPAN. */
#define SWEEP_INTERVAL NS_PER_SECOND
#define SHORTEST_SWEPT (500 * NS_PER_MS)
#define SWEEP_TIME_DIVISOR 20 /* extra sweeps take at most this part of our time */
#define MAX_SWEEP_SIZE (256 * MIB)

/* Many threads' stacks are copied in chunks, as the reader takes them. */
#define CHUNK_SIZE (2 * MIB)
#define CHUNK_INTERVAL (2 * NS_PER_MS)

#define USUAL_RATE 10000 /* records a second */
#define MIN_RATE 50
#define RECORD_COST 5000 /* ns, with its stacks */
#define COUNTING_TIME (200 * NS_PER_MS)
#define MIN_THRESHOLD (10 * NS_PER_US)
#define THRESHOLD_FOR_TASKS (4 * NS_PER_MS) /* their time is only sampled anyway */
#define MAX_THRESHOLD (100 * NS_PER_MS)

struct wait_source {
	struct programs *programs;
	struct programs_bpf *bpf;
	volatile __typeof__(((struct programs_bpf *)0)->bss->wait_control) *control;
	bool can_defer_stacks; /* until the thread runs again */
	struct buffer *records;
	u64 rate; /* of records, that it aims at */
	u64 least_threshold;
	u64 next_sweep, earliest_sweep;
	struct buffer sleepers; /* each one's two records, until its stack has been copied */
	size_t sleepers_done;	/* bytes of that */
	u64 counted_since, last_count;
};

static const struct bpf_part switch_part = {
	"follow_switch,follow_waker,follow_wakeup,follow_first_wakeup,sweep_waits",
	{{"wait_states", MAX_WAITING_THREADS}, {"sent_stacks", SENT_STACK_SLOTS}},
	.ring_size = 8 * MIB, /* each wait copies its stack, until BPF has the tables */
	.bytes_per_thread = sizeof(struct wait_state) + 2 * (size_t)ENTRY_OVERHEAD,
	.reads_in_interrupts = true,
};

static const struct bpf_part only_in_runs_part = {.constant = BPF_CONSTANT(follows_runs)};

static void choose_hook(struct programs_bpf *bpf)
{
	bool has_tracepoint = libbpf_find_vmlinux_btf_id("sched_exit_tp", BPF_TRACE_RAW_TP) > 0;

	bpf_program__set_autoload(bpf->progs.follow_resumption, has_tracepoint);
	bpf_program__set_autoload(bpf->progs.follow_end_of_switch, !has_tracepoint);
}

/* Sees a thread as it comes back from the scheduler. */
static const struct bpf_part resumption_part = {"follow_resumption,follow_end_of_switch",
						.is_optional = true, .prepare = choose_hook};

/* Other features use waits that are not recorded: to see where a task or a thread is blocked. */
static bool configure(const struct collector_options *options, struct source_needs *needs)
{
	bool is_on = is_switched_on(options->features, &waits_feature);
	bool has_samples = needs->run.frequency_hz;
	bool for_runs = has_samples && is_switched_on(options->features, &coroutines_feature);
	bool for_tasks = is_switched_on(options->features, &awaits_feature);
	bool follows_all = is_on || for_tasks || is_switched_on(options->features, &dump_feature);

	run_set_modes(&needs->run, &waits_feature, is_on);
	if (is_on)
		needs->scope = has_samples ? " and off the CPU" : " off the CPU";
	if (!follows_all && !for_runs)
		return false;
	needs->drain_interval = 0;
	use_bpf(&needs->bpf, &switch_part);
	if (!follows_all)
		use_bpf(&needs->bpf, &only_in_runs_part);
	else if (for_tasks || (is_on && options->probes.max_overhead))
		use_bpf(&needs->bpf, &resumption_part);
	return true;
}

static bool init(void *state, const struct collector_options *options, struct buffer *records,
		 struct error *error)
{
	struct wait_source *waits = state;
	double limit = options->probes.max_overhead;
	u64 affordable = limit ? (u64)(limit * NS_PER_SECOND / 2 / RECORD_COST) : USUAL_RATE;

	waits->records = records;
	if (is_switched_on(options->features, &awaits_feature) &&
	    !is_switched_on(options->features, &waits_feature) &&
	    !is_switched_on(options->features, &coroutines_feature))
		waits->least_threshold = THRESHOLD_FOR_TASKS;
	waits->rate = min_u64(max_u64(affordable, MIN_RATE), USUAL_RATE);
	return true;
}

/* The compiler may have renamed the function. */
static bool attach_to_end_of_switch(struct programs_bpf *bpf)
{
	const struct bpf_program *program = bpf->progs.follow_end_of_switch;

	if (bpf_program__autoload(program))
		bpf->links.follow_end_of_switch =
			bpf_program__attach_kprobe(program, false, "finish_task_switch.isra.0")
				?: bpf_program__attach_kprobe(program, false, "finish_task_switch");
	return bpf->links.follow_end_of_switch;
}

static void set_threshold(struct wait_source *waits, u64 threshold)
{
	threshold = max_u64(threshold, waits->least_threshold);
	waits->control->threshold_ns = threshold;
	waits->control->defers_stacks = threshold && waits->can_defer_stacks;
}

static bool attach(void *state, struct programs *programs, struct error *error)
{
	struct wait_source *waits = state;

	waits->programs = programs;
	waits->bpf = programs_skeleton(programs);
	waits->control = &waits->bpf->bss->wait_control;
	waits->can_defer_stacks =
		waits->bpf->links.follow_resumption || attach_to_end_of_switch(waits->bpf);
	set_threshold(waits, 0);
	return true;
}

static void deinit(void *state)
{
	buffer_deinit(&((struct wait_source *)state)->sleepers);
}

/* It stands until the whole stack is there, and for good if the thread wakes first. */
static void append_kernel_part(struct wait_source *waits, const struct sample_record *stack,
			       u64 time)
{
	struct sample_record *part = memcpy(buffer_reserve(waits->records, stack->header.size),
					    stack, stack->header.size);

	waits->records->size += stack->header.size;
	part->header.time = time;
	if (part->state & SAMPLE_HANDED_OVER) {
		part->state &= ~SAMPLE_HANDED_OVER;
		part->end = STACK_WOKE_EARLY;
	}
}

static void sweep(struct wait_source *waits, u64 time, u64 shortest)
{
	auto_buffer struct buffer found = {0};
	u64 began = thread_cpu_time();

	waits->control->sweep_time = time;
	waits->control->shortest_swept_ns = shortest;

	auto_close int sweeper = bpf_iter_create(bpf_link__fd(waits->bpf->links.sweep_waits));

	/* The kernel asks for another try after a million tasks in a row with nothing to report. */
	while (!read_to_end(sweeper, &found, MAX_SWEEP_SIZE) && errno == EAGAIN)
		;
	for (struct bytes rest = buffer_bytes(&found); rest.size >= sizeof(struct record_header);) {
		const struct record_header *record = (const void *)rest.data;

		if (!bytes_take(&rest, record->size).size)
			break;
		if (record->kind == RECORD_WAIT_STACK)
			append_kernel_part(waits, (const struct sample_record *)record, time);
		buffer_append(record->kind == RECORD_WAIT ? waits->records : &waits->sleepers,
			      record, record->size);
	}
	waits->next_sweep = time + SWEEP_INTERVAL;
	waits->earliest_sweep = time + (thread_cpu_time() - began) * SWEEP_TIME_DIVISOR;
}

static int send_page(const struct record_header *sample, __u64 address)
{
	struct stack_page_record page = {*sample, address};

	if (read_target(NULL, page.data, sizeof(page.data), address))
		append_record(sleeping->records, &page.header, RECORD_STACK_PAGE, sizeof(page));
	return 1;
}

static __u64 read_word(const struct record_header *sample, __u64 address)
{
	__u64 word;

	return read_target(NULL, &word, sizeof(word), address) ? word : 0;
}

#define STACK_PAGES_FUNCTION static
#include "abi/stack_pages.h"

/*
 * Copies the stack of a thread that is asleep, as BPF does for one that runs: appends the thread
 * readers' records, a handover, the pages and `stack`.
 */
static void append_sleeper_stack(struct wait_source *waits, struct sleeper_record *sleeper,
				 const struct sample_record *stack)
{
	struct handover_record *handover = &sleeper->handover;
	struct sample_record sample;
	struct thread_sources sources;
	struct sleeping_thread thread = {.sleeper = sleeper, &sample, waits->records};

	if (find_thread_sources(waits->programs, stack->header.pid, &sources))
		thread.sources = &sources;
	memcpy(&sample, stack, stack->header.size);
	handover->header.time = sample.header.time = monotonic_now();
	target_memory_init(&thread.memory, sample.header.tid);
	for_each_thread_reader(reader)
		if (thread.sources && reader->read_sleeper)
			reader->read_sleeper(&thread);
	sample.header.size += sample.runtime_words * sizeof(u64);
	sleeping = &thread;
	append_record(waits->records, &handover->header, RECORD_HANDOVER, sizeof(*handover));
	send_stacks(&sample.header, &sleeper->bounds, &handover->cursor);
	buffer_append(waits->records, &sample, sample.header.size);
	target_memory_deinit(&thread.memory);
	sleeping = NULL;
}

static bool is_still_asleep(const struct wait_source *waits, u32 key)
{
	struct wait_state state;

	return !bpf_map_lookup_elem(bpf_map__fd(waits->bpf->maps.wait_states), &key, &state) &&
	       state.described_at && state.phase != PHASE_RUNNING;
}

static void copy_stacks(struct wait_source *waits, size_t room)
{
	struct buffer *records = waits->records, *sleepers = &waits->sleepers;

	for (size_t limit = records->size + room;
	     records->size < limit &&
	     waits->sleepers_done + sizeof(struct sleeper_record) < sleepers->size;) {
		struct sleeper_record *sleeper = (void *)(sleepers->data + waits->sleepers_done);
		struct sample_record *stack = (void *)(sleeper + 1);
		size_t before = records->size;

		waits->sleepers_done += sizeof(*sleeper) + stack->header.size;
		if (!(stack->state & SAMPLE_HANDED_OVER))
			continue;
		append_sleeper_stack(waits, sleeper, stack);
		/* A thread that has run meanwhile may have written over what we read. */
		if (!is_still_asleep(waits, sleeper->key))
			records->size = before;
	}
	if (waits->sleepers_done + sizeof(struct sleeper_record) >= sleepers->size) {
		buffer_deinit(sleepers);
		waits->sleepers_done = 0;
	}
}

static void start(void *state, u64 time)
{
	struct wait_source *waits = state;
	int states = bpf_map__fd(waits->bpf->maps.wait_states);

	/* After an idle interval, they are out of date. */
	for (u32 key; !bpf_map_get_next_key(states, NULL, &key);)
		bpf_map_delete_elem(states, &key);
	waits->counted_since = time;
	waits->control->is_recording = true;
	sweep(waits, time, SHORTEST_SWEPT);
	copy_stacks(waits, CHUNK_SIZE);
}

static void flush(void *state, u64 time)
{
	sweep(state, time, 0);
}

static void stop(void *state)
{
	struct wait_source *waits = state;

	copy_stacks(waits, MAX_SWEEP_SIZE);
	if (waits->control->defers_stacks) {
		flush(waits, monotonic_now());
		copy_stacks(waits, MAX_SWEEP_SIZE);
	}
	waits->control->is_recording = false;
}

/* The new targets' threads may be asleep. */
static void expect_sleepers(void *state)
{
	struct wait_source *waits = state;

	waits->next_sweep = min_u64(waits->next_sweep, waits->earliest_sweep);
}

/* A wait is kept in proportion to its length, so the rate falls as the threshold rises. */
static void adjust_threshold(struct wait_source *waits, u64 now, u64 total)
{
	u64 count = total - waits->last_count;
	u64 elapsed = now - waits->counted_since, threshold = waits->control->threshold_ns;

	if (elapsed < COUNTING_TIME && count < 2 * waits->rate * COUNTING_TIME / NS_PER_SECOND)
		return;

	u64 rate = count * NS_PER_SECOND / (elapsed ?: 1);

	if (rate > 2 * waits->rate)
		threshold = min_u64(max_u64(threshold, MIN_THRESHOLD) * rate / waits->rate,
				    MAX_THRESHOLD);
	else if (rate < waits->rate / 2)
		threshold = threshold > MIN_THRESHOLD ? threshold / 2 : 0;
	set_threshold(waits, threshold);
	waits->counted_since = now;
	waits->last_count = total;
}

static u64 after_drain(void *state, const struct batches *batches)
{
	struct wait_source *waits = state;
	size_t backlog = batches_backlog(batches);
	u64 now = monotonic_now();

	adjust_threshold(waits, now, batches->counts[RECORD_WAIT]);
	if (now >= waits->next_sweep && !waits->sleepers.size)
		sweep(waits, now, SHORTEST_SWEPT);
	if (backlog < CHUNK_SIZE)
		copy_stacks(waits, CHUNK_SIZE);
	return waits->sleepers.size ? now + CHUNK_INTERVAL : waits->next_sweep;
}

static void examine(struct doctor *doctor, bool of_bpf)
{
	struct error error;
	struct program_options options = {0};

	if (!of_bpf)
		return;
	use_bpf(&options, &switch_part);

	struct programs *programs = programs_create(&options, &error);

	if (programs)
		doctor->report(doctor, WORKS, "--off-cpu", "can follow the scheduler");
	else
		doctor->report(doctor, LIMITED, "--off-cpu", "%s", error.message);
	programs_destroy(programs);
}

static const struct record_type record_types[] = {
	{RECORD_WAIT, DROP_EVENT, .is_event = true},
	{RECORD_WAIT_STACK, DROP_SHARED_STACK, .has_stack = true},
	{0},
};

const struct source waits_source = {
	.records = record_types,
	.configure = configure,
	.examine = examine,
	.state_size = sizeof(struct wait_source),
	.init = init,
	.attach = attach,
	.deinit = deinit,
	.start = start,
	.stop = stop,
	.flush = flush,
	.after_drain = after_drain,
	.targets_added = expect_sleepers,
};
