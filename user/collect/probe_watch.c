#include "collect/probe_watch.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "base/units.h"
#include "collect/overhead.h"
#include "collect/probe_trial.h"
#include "collect/probed_processes.h"
#include "collect/uprobe_support.h"
#include "os/thread.h"

#define NICENESS (-10)	       /* as for the draining thread */
#define SAMPLING_OVERHEAD 0.05 /* of an allocator's probes, unless the user has set a limit */
#define TIDYING_INTERVAL (2 * NS_PER_SECOND)

typedef VEC(struct process_change) change_list;

struct probe_watch {
	struct probe_watch_options options;
	struct programs *programs;
	int wakeups; /* an eventfd */
	pthread_t thread;
	bool has_thread;

	struct map chosen; /* by --probe-process: a set of PIDs, which probe_watch_take() keeps */

	/* Its thread's own, while that runs. */
	struct probed_processes processes;
	struct overhead overhead;
	u64 hit_costs[COST_KINDS];
	link_list trial_links;
	bool may_probe_returns;
	struct buffer notes;
	u64 tidied_at, windows;
	bool is_resting;
	enum match_verdict verdict;
	struct error mismatch, warning;

	/* Shared, under the lock. */
	pthread_mutex_t lock;
	change_list changes;
	struct buffer records;
	bool should_stop, should_rest;
};

struct probe_watch *probe_watch_create(struct programs *programs,
				       const struct probe_watch_options *options,
				       struct error *error)
{
	struct probe_watch *watch = NEW(struct probe_watch);
	struct probed_processes *processes = &watch->processes;

	*watch = (struct probe_watch){*options,
				      programs,
				      eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
				      .processes = {.uprobes = uprobes_create(programs),
						    .notes = &watch->notes,
						    .modifications = -1},
				      .may_probe_returns = request_probes_heap(options->request) &&
							   return_probes_are_safe(),
				      .lock = PTHREAD_MUTEX_INITIALIZER};
	probe_watch_pause(watch);
	if (watch->wakeups < 0)
		error_errno(error, "cannot create a descriptor");
	else
		processes->store = site_store_create(programs, error);
	if (!processes->store) {
		probe_watch_destroy(watch);
		return NULL;
	}
	processes->files =
		probed_files_create(options->request, options->search, options->limits,
				    processes->store, watch->may_probe_returns, &watch->notes);
	return watch;
}

void probe_watch_destroy(struct probe_watch *watch)
{
	if (!watch)
		return;
	probe_watch_stop(watch, 0);
	uprobes_release(watch->processes.uprobes, &watch->trial_links);
	probed_processes_deinit(&watch->processes);
	uprobes_destroy(watch->processes.uprobes);
	probed_files_destroy(watch->processes.files);
	site_store_destroy(watch->processes.store);
	cleanup_fd(&watch->wakeups);
	vec_deinit(&watch->changes);
	map_deinit(&watch->chosen);
	buffer_deinit(&watch->notes);
	buffer_deinit(&watch->records);
	free(watch);
}

/* Returns false if the record means nothing here. */
static bool translate(struct probe_watch *watch, const struct record_header *record,
		      struct process_change *change)
{
	const struct mapping_record *mapping = (const void *)record;
	const struct probe_record *call = (const void *)record;

	*change = (struct process_change){.pid = record->pid, .time = record->time};
	switch (record->kind) {
	case RECORD_MAPPING:
		if (!mapping->file || mapping->file->handle < 0 || mapping->file->is_vdso)
			return false;
		change->file = probed_files_hold(watch->processes.files, mapping->file);
		change->start = mapping->start;
		change->end = mapping->end;
		change->offset = mapping->offset;
		return true;
	case RECORD_FORK:
		change->kind = CHANGE_FORK;
		change->parent_pid = ((const struct fork_record *)record)->parent_pid;
		return change->parent_pid != record->pid;
	case RECORD_EXEC:
		change->kind = CHANGE_EXEC;
		return true;
	case RECORD_THREAD_EXIT:
		change->kind = CHANGE_FIRST_THREAD_EXIT;
		return record->tid == record->pid;
	case RECORD_PROCESS_EXIT:
		change->kind = CHANGE_EXIT;
		return true;
	case RECORD_NEW_CALLER:
		change->kind = CHANGE_NEW_CALLER;
		change->start = call->return_address;
		change->callee = stored_site(site_store_plan_of(watch->processes.store, call->site),
					     call->site)
					 ->subject;
		return true;
	default:
		return false;
	}
}

static bool has_chosen_name(const struct probe_request *request, const struct record_header *record)
{
	vec_for_each(pattern, &request->processes)
		if (pattern_matches(*pattern, ((const struct name_record *)record)->name))
			return true;
	return false;
}

/* A process is judged by its name when we first see it, and at each exec. A child inherits. */
static bool is_of_chosen_process(struct probe_watch *watch, const struct record_header *record)
{
	const struct probe_request *request = watch->options.request;
	bool was_chosen = map_get(&watch->chosen, record->pid), is_chosen = was_chosen;

	if (!request->processes.count)
		return true;
	if (record->kind == RECORD_EXEC)
		is_chosen = has_chosen_name(request, record);
	else if (record->kind == RECORD_NAME && record->tid == record->pid)
		is_chosen |= has_chosen_name(request, record);
	else if (record->kind == RECORD_FORK)
		is_chosen =
			map_get(&watch->chosen, ((const struct fork_record *)record)->parent_pid);
	else if (record->kind == RECORD_PROCESS_EXIT)
		is_chosen = false;
	if (is_chosen)
		map_put(&watch->chosen, record->pid, true);
	else
		map_remove(&watch->chosen, record->pid);
	if (was_chosen && !is_chosen)
		vec_push(&watch->changes,
			 {.kind = CHANGE_EXIT, .pid = record->pid, .time = record->time});
	return is_chosen;
}

void probe_watch_take(struct probe_watch *watch, const struct record_header *const *records,
		      size_t count)
{
	struct process_change change;

	pthread_mutex_lock(&watch->lock);
	for (size_t i = 0; i < count; i++)
		if (is_of_chosen_process(watch, records[i]) &&
		    translate(watch, records[i], &change))
			vec_push(&watch->changes, change);

	bool has_news = watch->changes.count;

	pthread_mutex_unlock(&watch->lock);
	if (has_news)
		eventfd_write(watch->wakeups, 1);
}

/* Returns whether to go on. */
static bool apply_changes(struct probe_watch *watch)
{
	eventfd_t count;

	eventfd_read(watch->wakeups, &count);
	pthread_mutex_lock(&watch->lock);

	change_list changes = watch->changes;
	bool should_stop = watch->should_stop;

	watch->changes = (change_list){0};
	pthread_mutex_unlock(&watch->lock);
	vec_for_each(change, &changes)
		probed_processes_apply(&watch->processes, change);
	vec_deinit(&changes);
	return !should_stop;
}

static void publish(struct probe_watch *watch)
{
	pthread_mutex_lock(&watch->lock);
	buffer_append(&watch->records, watch->notes.data, watch->notes.size);
	pthread_mutex_unlock(&watch->lock);
	watch->notes.size = 0;
}

void probe_watch_drain(struct probe_watch *watch, struct buffer *records)
{
	pthread_mutex_lock(&watch->lock);
	buffer_append(records, watch->records.data, watch->records.size);
	watch->records.size = 0;
	pthread_mutex_unlock(&watch->lock);
}

bool probe_watch_settle(struct probe_watch *watch, struct error *error)
{
	const struct probe_request *request = watch->options.request;
	struct probed_processes *processes = &watch->processes;

	apply_changes(watch);
	probed_processes_scan(processes);
	if (!probed_processes_plan(processes, error))
		return false;
	watch->verdict = probed_files_check(processes->files, &watch->mismatch);

	bool may_grow = !request->only_lists && (watch->options.targets_may_grow ||
						 probed_files_may_grow(processes->files));

	if (watch->verdict == NEEDED_LACK && !may_grow)
		return error_set(error, "%s", watch->mismatch.message);
	error_set(&watch->warning, "%s%s", watch->mismatch.message,
		  may_grow ? " (what is loaded later is searched too)" : "");
	return request->only_lists ||
	       (measure_hit_costs(processes->uprobes, processes->store, watch->may_probe_returns,
				  watch->hit_costs, &watch->trial_links, error) &&
		probed_processes_attach(processes, error));
}

const char *probe_watch_warning(const struct probe_watch *watch)
{
	return watch->verdict ? watch->warning.message : NULL;
}

static struct spending read_spending(struct probe_watch *watch, bool with_cpu_time)
{
	struct probe_tally tally = programs_probe_tally(watch->programs);
	struct spending now = {.cost_ns = tally.extra_ns};

	for (enum probe_cost kind = 0; kind < COST_KINDS; kind++) {
		now.cost_ns += tally.hits[kind] * watch->hit_costs[kind];
		now.hits += tally.hits[kind];
	}
	now.cpu_ns = with_cpu_time ? probed_processes_cpu_time(&watch->processes) : 0;
	now.time = monotonic_now();
	return now;
}

/* Calls that are open when `cuts` will not be seen to end. */
static void report_cost(struct probe_watch *watch, bool switches, bool cuts)
{
	struct cost_record record =
		overhead_report(&watch->overhead, read_spending(watch, true), switches);

	record.cuts_calls = cuts;
	record.is_for_rest = watch->is_resting;
	append_record(&watch->notes, &record.header, RECORD_PROBE_COST, sizeof(record));
	publish(watch);
}

static void attach_what_is_missing(struct probe_watch *watch)
{
	struct error error;

	if (!probed_processes_plan(&watch->processes, &error))
		append_note(&watch->notes, "%s", error.message);
	if (!probed_processes_attach(&watch->processes, &error))
		append_note(&watch->notes, "%s", error.message);
}

static void take_traces_out(struct probe_watch *watch, bool switches)
{
	programs_probe_control(watch->programs)->window = 0;
	report_cost(watch, switches, true);
	probed_processes_switch(&watch->processes, true);
}

static void put_traces_in(struct probe_watch *watch, bool switches)
{
	probed_processes_switch(&watch->processes, false);
	attach_what_is_missing(watch);
	report_cost(watch, switches, false);
	programs_probe_control(watch->programs)->window = ++watch->windows;
}

static void replace_traces(struct probe_watch *watch)
{
	u64 began = monotonic_now();

	take_traces_out(watch, false);
	if (watch->overhead.is_off || watch->is_resting)
		return;
	uprobes_await_closing(watch->processes.uprobes);
	put_traces_in(watch, false);
	append_note(
		&watch->notes,
		"code came that can switch stacks, so return probes were replaced; the events of "
		"those %s are missing",
		format_duration(monotonic_now() - began).text);
}

/* The accounts of --max-overhead stand still meanwhile. */
static void follow_rests(struct probe_watch *watch)
{
	if (watch->is_resting == __atomic_load_n(&watch->should_rest, __ATOMIC_RELAXED))
		return;
	watch->is_resting = !watch->is_resting;
	if (watch->is_resting) {
		take_traces_out(watch, false);
		return;
	}

	struct spending now = read_spending(watch, true);
	struct cost_record rest = {{now.time},
				   now.time - watch->overhead.reported.time,
				   .target_ns = now.time - watch->overhead.reported.time};

	/* A cost that says that the probes were in ends the window which estimates go by. */
	if (!watch->overhead.is_off)
		append_record(&watch->notes, &rest.header, RECORD_PROBE_COST, sizeof(rest));
	watch->overhead.reported = watch->overhead.checked = now;
	if (watch->overhead.is_off)
		return;
	uprobes_await_closing(watch->processes.uprobes);
	put_traces_in(watch, false);
}

static void account(struct probe_watch *watch)
{
	struct spending now = read_spending(watch, false);
	bool should_switch = overhead_should_switch(&watch->overhead, now);

	if (watch->overhead.is_off)
		probed_processes_follow_clocks(&watch->processes, now.time);
	if (should_switch && !watch->overhead.is_off)
		take_traces_out(watch, true);
	else if (should_switch && uprobes_are_closed(watch->processes.uprobes))
		put_traces_in(watch, true);
	else if (overhead_should_report(&watch->overhead, now))
		report_cost(watch, false, false);
}

static void wait_for_work(struct probe_watch *watch)
{
	struct pollfd waits[] = {{watch->wakeups, POLLIN},
				 {watch->processes.modifications, POLLIN}};
	u64 due = watch->is_resting ? watch->tidied_at + TIDYING_INTERVAL
				    : overhead_due(&watch->overhead);
	u64 left = due - min_u64(due, monotonic_now());

	poll(waits, ARRAY_SIZE(waits), (int)((left + NS_PER_MS - 1) / NS_PER_MS));
	if (waits[1].revents)
		probed_processes_check_files(&watch->processes);
}

static void conclude(struct probe_watch *watch)
{
	struct lateness late;

	report_cost(watch, false, false);
	/* Whatever came last may hold the only match. */
	probed_processes_scan(&watch->processes);
	probed_processes_plan(&watch->processes, NULL);
	late = watch->processes.lateness;
	probed_processes_deinit(&watch->processes);
	if (late.count)
		append_note(
			&watch->notes,
			"%s came during the run and had no probes for up to %s, so %s first events "
			"may be missing",
			late.count == 1 ? "a process or library" : "processes or libraries",
			format_duration(late.longest_ns).text, late.count == 1 ? "its" : "their");
	if (watch->overhead.may_fall_short)
		append_note(&watch->notes,
			    "while the probes were in, they took most of the target's time, so the "
			    "estimates may be far too low; %s",
			    watch->options.request->alloc ? "to sample allocations within the "
							    "target, start it with -- COMMAND"
							  : "--exclude the busiest functions");
	if (watch->verdict)
		watch->verdict = probed_files_check(watch->processes.files, &watch->mismatch);
	if (watch->verdict)
		append_note(&watch->notes, "%s", watch->mismatch.message);
	publish(watch);
}

static void *run_watching(void *context)
{
	struct probe_watch *watch = context;

	setpriority(PRIO_PROCESS, gettid(), NICENESS);
	pthread_setname_np(pthread_self(), "profbpf-probes");
	uprobes_release(watch->processes.uprobes, &watch->trial_links);
	for (; apply_changes(watch); wait_for_work(watch)) {
		if (probed_processes_scan(&watch->processes))
			replace_traces(watch);
		follow_rests(watch);
		attach_what_is_missing(watch);
		if (watch->options.request->alloc == ALLOC_SAMPLED && !watch->overhead.limit &&
		    watch->processes.has_probed_allocator)
			overhead_limit(&watch->overhead, SAMPLING_OVERHEAD,
				       read_spending(watch, false));
		if (!watch->is_resting && monotonic_now() >= overhead_due(&watch->overhead))
			account(watch);
		if (monotonic_now() >= watch->tidied_at + TIDYING_INTERVAL) {
			probed_files_tidy(watch->processes.files);
			watch->tidied_at = monotonic_now();
		}
		publish(watch);
	}
	conclude(watch);
	return NULL;
}

bool probe_watch_start(struct probe_watch *watch, struct error *error)
{
	const struct probe_request *request = watch->options.request;
	volatile struct probe_control *control = programs_probe_control(watch->programs);

	overhead_init(&watch->overhead, request->max_overhead, read_spending(watch, true));
	watch->processes.started_at = watch->tidied_at = monotonic_now();
	control->slower_than_ns = request->slower_than_ns;
	control->phase = request->start_at.count ? PROBES_AWAIT_START : PROBES_RECORD;
	control->window = ++watch->windows;
	watch->has_thread = start_thread(&watch->thread, run_watching, watch, error);
	return watch->has_thread;
}

void probe_watch_rest(struct probe_watch *watch, bool rests)
{
	__atomic_store_n(&watch->should_rest, rests, __ATOMIC_RELAXED);
	eventfd_write(watch->wakeups, 1);
}

void probe_watch_pause(struct probe_watch *watch)
{
	programs_probe_control(watch->programs)->phase = PROBES_STOPPED;
}

void probe_watch_stop(struct probe_watch *watch, u64 end)
{
	if (!watch->has_thread)
		return;
	pthread_mutex_lock(&watch->lock);
	watch->should_stop = true;
	pthread_mutex_unlock(&watch->lock);
	eventfd_write(watch->wakeups, 1);
	pthread_join(watch->thread, NULL);
	watch->has_thread = false;
	for (size_t at = 0; at < watch->records.size;) {
		struct record_header *record = (void *)(watch->records.data + at);

		record->time = min_u64(record->time, end);
		at += record->size;
	}
}

bool probe_watch_verdict(const struct probe_watch *watch, struct error *error)
{
	return watch->verdict != NEEDED_LACK || error_set(error, "%s", watch->mismatch.message);
}

struct site_store *probe_watch_store(const struct probe_watch *watch)
{
	return watch->processes.store;
}

const struct probed_files *probe_watch_files(const struct probe_watch *watch)
{
	return watch->processes.files;
}
