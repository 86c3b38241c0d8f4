#include "collect/probes/probe_watch.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/log.h"
#include "base/units.h"
#include "collect/collector.h"
#include "collect/overhead/calibration.h"
#include "collect/probes/uprobe_support.h"
#include "os/thread.h"

#define ANSWERING_TIME (500 * NS_PER_MS)
#define PRUNING_INTERVAL (2 * NS_PER_SECOND)

typedef VEC(struct process_change) change_list;

struct probe_watch {
	const struct collector_options *options;
	struct programs *programs;
	int wakeups; /* an eventfd */
	pthread_t thread;
	bool has_thread;

	struct map chosen; /* by --probe-process: a set of PIDs, which probe_watch_take() keeps */

	/* Its thread's own, while that runs. */
	struct probed_processes processes;
	struct governor *governor;
	link_list calibration_links;
	bool may_probe_returns;
	struct buffer notes;
	u64 pruned_at;
	enum match_verdict verdict;
	struct error mismatch, warning;

	/* Shared, under the lock. */
	pthread_mutex_t lock;
	change_list changes;
	struct buffer records;
	bool should_stop;
	enum probe_state wanted_state, state;
	pthread_cond_t state_changed;
};

struct probe_watch *probe_watch_create(struct programs *programs,
				       const struct collector_options *options,
				       const struct probe_needs *needs, struct error *error)
{
	struct probe_watch *watch = NEW(struct probe_watch);
	struct probed_processes *processes = &watch->processes;
	bool may_detach = options->probes.max_overhead && needs->may_detach_functions;

	*watch = (struct probe_watch){options, programs, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
	*processes = (struct probed_processes){needs, .notes = &watch->notes, .modifications = -1,
					       .may_be_held = options->holder};
	watch->may_probe_returns = needs->may_probe_returns && return_probes_are_safe();
	probe_watch_stop_recording(watch);
	if (watch->wakeups < 0)
		error_errno(error, "cannot create a descriptor");
	else
		processes->store = site_store_create(programs, may_detach, error);
	processes->uprobes = uprobes_create(programs, processes->store);
	if (!processes->store) {
		probe_watch_destroy(watch);
		return NULL;
	}
	processes->files = probed_files_create(options, needs, processes->store,
					       watch->may_probe_returns, &watch->notes);
	return watch;
}

void probe_watch_destroy(struct probe_watch *watch)
{
	if (!watch)
		return;
	probe_watch_stop(watch);
	governor_destroy(watch->governor);
	uprobes_release(watch->processes.uprobes, &watch->calibration_links);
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

	*change = (struct process_change){record->kind, record->pid, record->time};
	switch (record->kind) {
	case RECORD_MAPPING:
		if (!mapping->file || mapping->file->handle < 0 || mapping->file->is_vdso)
			return false;
		change->code = (struct code){NULL, mapping->start, mapping->end, mapping->offset};
		change->code.file = probed_files_hold(watch->processes.files, mapping->file);
		change->code.since = record->time;
		change->code.is_copy = mapping->is_copy;
		return true;
	case RECORD_FORK:
		change->parent_pid = ((const struct fork_record *)record)->parent_pid;
		return change->parent_pid != record->pid;
	case RECORD_THREAD_EXIT:
		return record->tid == record->pid;
	case RECORD_NEW_CALLER:
		change->return_address = call->return_address;
		change->callee = site_store_site(watch->processes.store, call->site)->target;
		return true;
	default:
		return record->kind == RECORD_EXEC || record->kind == RECORD_PROCESS_EXIT;
	}
}

static bool has_chosen_name(const struct probe_request *request, const struct record_header *record)
{
	const char *name = ((const struct name_record *)record)->name;

	return vec_find(pattern, &request->processes, pattern_matches(*pattern, name));
}

/* A process is judged by its name when we first see it, and at each exec. A child inherits. */
static bool is_of_chosen_process(struct probe_watch *watch, const struct record_header *record)
{
	const struct probe_request *request = &watch->options->probes;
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
		vec_push(&watch->changes, {RECORD_PROCESS_EXIT, record->pid, record->time});
	return is_chosen;
}

void probe_watch_take(struct probe_watch *watch, const record_list *records)
{
	struct process_change change;

	hold_lock(&watch->lock);
	vec_for_each(record, records)
		if (is_of_chosen_process(watch, *record) && translate(watch, *record, &change))
			vec_push(&watch->changes, change);
	if (watch->changes.count)
		eventfd_write(watch->wakeups, 1);
}

void probe_watch_take_hold(struct probe_watch *watch, struct hold hold)
{
	hold_lock(&watch->lock);
	vec_push(&watch->changes, {RECORD_HOLD, hold.pid, .is_hold_over = hold.is_over});
	eventfd_write(watch->wakeups, 1);
}

/* Returns whether to go on. */
static bool apply_changes(struct probe_watch *watch)
{
	eventfd_t count;

	eventfd_read(watch->wakeups, &count);
	pthread_mutex_lock(&watch->lock);

	auto_vec change_list changes = watch->changes;
	bool should_stop = watch->should_stop;

	watch->changes = (change_list){0};
	pthread_mutex_unlock(&watch->lock);
	vec_for_each(change, &changes)
		probed_processes_apply(&watch->processes, change);
	return !should_stop;
}

static void publish(struct probe_watch *watch)
{
	hold_lock(&watch->lock);
	buffer_append(&watch->records, watch->notes.data, watch->notes.size);
	watch->notes.size = 0;
}

void probe_watch_drain(struct probe_watch *watch, u64 end, struct buffer *records)
{
	programs_shared(watch->programs)->probe_control.answer_by =
		monotonic_now() + ANSWERING_TIME;
	hold_lock(&watch->lock);
	for (size_t at = 0; at < watch->records.size;) {
		struct record_header *record = (void *)(watch->records.data + at);

		record->time = min_u64(record->time, end);
		at += record->size;
	}
	buffer_append(records, watch->records.data, watch->records.size);
	watch->records.size = 0;
}

bool probe_watch_plan(struct probe_watch *watch, struct error *error)
{
	const struct probe_request *request = &watch->options->probes;
	struct probed_processes *processes = &watch->processes;

	apply_changes(watch);
	probed_processes_scan(processes);
	if (!probed_processes_plan(processes, error))
		return false;
	watch->verdict = probed_files_check(processes->files, true, &watch->mismatch);

	const struct target_choice *targets = &watch->options->targets;
	/* Processes can come that the first files give no sign of. */
	bool targets_may_grow = target_choice_scope(targets) != SCOPE_PROCESSES ||
				(targets->is_before_exec && request->processes.count);
	bool may_grow = !request->only_lists &&
			(targets_may_grow || probed_files_may_grow(processes->files));

	if (watch->verdict == REQUIRED_MISSING && !may_grow)
		return error_set(error, "%s", watch->mismatch.message);
	error_set(&watch->warning, "%s%s", watch->mismatch.message,
		  may_grow ? " (what is loaded later is searched too)" : "");
	return true;
}

bool probe_watch_attach(struct probe_watch *watch, struct error *error)
{
	struct probed_processes *processes = &watch->processes;
	u64 hit_costs[COST_KINDS];

	if (!measure_hit_costs(processes->uprobes, processes->store, watch->may_probe_returns,
			       hit_costs, &watch->calibration_links, error))
		return false;
	watch->governor = governor_create(watch->programs, &watch->options->probes, processes,
					  hit_costs, error);
	return watch->governor && governor_attach(watch->governor, error);
}

const char *probe_watch_warning(const struct probe_watch *watch)
{
	return watch->verdict ? watch->warning.message : NULL;
}

static void follow_state(struct probe_watch *watch)
{
	enum probe_state wanted = __atomic_load_n(&watch->wanted_state, __ATOMIC_RELAXED);

	if (wanted == watch->state)
		return;
	governor_set_state(watch->governor, wanted);
	publish(watch);
	hold_lock(&watch->lock);
	watch->state = wanted;
	pthread_cond_signal(&watch->state_changed);
}

static void wait_for_work(struct probe_watch *watch, u64 due)
{
	struct pollfd waits[] = {{watch->wakeups, POLLIN},
				 {watch->processes.modifications, POLLIN}};
	u64 left = due - min_u64(due, monotonic_now());

	poll(waits, ARRAY_SIZE(waits), (int)((left + NS_PER_MS - 1) / NS_PER_MS));
	if (waits[1].revents)
		probed_processes_check_files(&watch->processes);
}

static void conclude(struct probe_watch *watch)
{
	governor_finish(watch->governor);
	probed_processes_conclude(&watch->processes);
	probed_processes_detach(&watch->processes, DETACH_ALL);
	/* Whatever came last may hold the only match. */
	probed_processes_scan(&watch->processes);
	probed_processes_plan(&watch->processes, NULL);
	probed_processes_deinit(&watch->processes);
	if (watch->processes.longest_delay_ns)
		append_note(&watch->notes, "a new process or library had no probes for up to %s",
			    format_duration(watch->processes.longest_delay_ns).text);
	if (watch->verdict)
		watch->verdict = probed_files_check(watch->processes.files, true, &watch->mismatch);
	if (watch->verdict)
		append_note(&watch->notes, "%s", watch->mismatch.message);
	publish(watch);
}

static void *run_watching(void *context)
{
	struct probe_watch *watch = context;

	raise_thread_priority();
	pthread_setname_np(pthread_self(), "profbpf-probes");
	uprobes_release(watch->processes.uprobes, &watch->calibration_links);
	while (apply_changes(watch)) {
		if (probed_processes_scan(&watch->processes))
			governor_replace_probes(watch->governor);
		follow_state(watch);

		u64 due = governor_step(watch->governor);

		probed_processes_release(&watch->processes, watch->options->holder);
		if (monotonic_now() >= watch->pruned_at + PRUNING_INTERVAL) {
			probed_files_prune(watch->processes.files);
			watch->pruned_at = monotonic_now();
		}
		publish(watch);
		wait_for_work(watch, min_u64(due, watch->pruned_at + PRUNING_INTERVAL));
	}
	conclude(watch);
	return NULL;
}

bool probe_watch_start(struct probe_watch *watch, struct error *error)
{
	const struct probe_request *request = &watch->options->probes;
	volatile struct probe_control *control = &programs_shared(watch->programs)->probe_control;

	watch->processes.started_at = watch->pruned_at = monotonic_now();
	control->slower_than_ns = request->slower_than_ns;
	control->phase = request->start_at.count ? PROBES_AWAIT_START : PROBES_RECORD;
	control->answer_by = monotonic_now() + ANSWERING_TIME;
	governor_start(watch->governor);
	watch->has_thread = start_thread(&watch->thread, run_watching, watch, error);
	return watch->has_thread;
}

void probe_watch_set_state(struct probe_watch *watch, enum probe_state state)
{
	if (!watch)
		return;
	__atomic_store_n(&watch->wanted_state, state, __ATOMIC_RELAXED);
	eventfd_write(watch->wakeups, 1);
}

void probe_watch_await_state(struct probe_watch *watch)
{
	if (!watch)
		return;
	hold_lock(&watch->lock);
	while (watch->state != watch->wanted_state)
		pthread_cond_wait(&watch->state_changed, &watch->lock);
}

void probe_watch_stop_recording(struct probe_watch *watch)
{
	programs_shared(watch->programs)->probe_control.phase = PROBES_STOPPED;
}

void probe_watch_stop(struct probe_watch *watch)
{
	if (!watch->has_thread)
		return;
	pthread_mutex_lock(&watch->lock);
	watch->should_stop = true;
	pthread_mutex_unlock(&watch->lock);
	eventfd_write(watch->wakeups, 1);
	pthread_join(watch->thread, NULL);
	watch->has_thread = false;
}

bool probe_watch_verdict(const struct probe_watch *watch, struct error *error)
{
	struct error why = watch->mismatch;
	enum match_verdict verdict =
		watch->verdict == REQUIRED_MISSING
			? REQUIRED_MISSING
			: probed_files_check(watch->processes.files, false, &why);

	if (verdict == SOME_MISSING && !watch->verdict)
		log_notice("Warning: %s", why.message);
	return verdict != REQUIRED_MISSING || error_set(error, "%s", why.message);
}

struct site_store *probe_watch_store(const struct probe_watch *watch)
{
	return watch->processes.store;
}

const struct probed_files *probe_watch_files(const struct probe_watch *watch)
{
	return watch->processes.files;
}
