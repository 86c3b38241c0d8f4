#include <sys/eventfd.h>
#include <sys/resource.h>

#include "collect/checks.h"
#include "collect/collector_state.h"
#include "model/feature.h"

#define LEAST_DESCRIPTORS 128
#define DESCRIPTORS_PER_CPU 4
#define MAX_BACKLOG (64 * MIB)
#define BACKLOG_MEMORY_DIVISOR 8
#define READ_MEMORY_DIVISOR 4 /* what is made of a file takes about three times what was read */
#define MIN_READ_LIMIT (32 * MIB)
#define MEMORY_WITHOUT_DWARF (48 * MIB)
#define MIN_DWARF_LIMIT (2 * MIB)
#define SPARE_THREADS 2 /* that a running process may yet start */

static bool load_programs(struct collector *collector, size_t threads, struct error *error)
{
	const struct collector_options *options = &collector->options;
	const struct target_choice *choice = &options->targets;
	bool is_fixed = target_choice_scope(choice) == SCOPE_PROCESSES && !choice->is_before_exec;
	size_t cpus = sysconf(_SC_NPROCESSORS_ONLN);
	struct program_options bpf = collector->needs.bpf;

	bpf.has_probes = collector->needs.has_probes;
	bpf.busy_cpus = is_fixed ? min_u64(cpus, threads + SPARE_THREADS) : cpus;
	bpf.max_memory = options->max_memory;
	bpf.scope = target_choice_scope(choice);
	bpf.hierarchy = choice->cgroups ? choice->cgroups->hierarchy : 0;
	bpf.unwinder = options->unwinder;
	collector->programs = programs_create(&bpf, error);
	return collector->programs && rings_init(&collector->rings, collector->programs,
						 take_ring_record, collector, error);
}

static bool init_sources(struct collector *collector, struct error *error)
{
	static const struct record_type own_records[] = {
		{RECORD_HANDOVER, DROP_STACK_COPY},
		{RECORD_STACK_PAGE, DROP_STACK_COPY},
		{RECORD_PROBE, DROP_EVENT, .is_event = true},
		{RECORD_PROBE_STACK, DROP_EVENT, .has_stack = true},
		{0},
	};

	batches_add_types(&collector->batches, own_records);
	for_each_feature(feature) {
		const struct source *source = feature->source;

		if (!source)
			continue;
		batches_add_types(&collector->batches, source->records);
		if (!(collector->needs.used & 1U << feature_index(feature)))
			continue;
		vec_push(&collector->active, {source, xcalloc(1, source->state_size ?: 1)});
		if (source->init &&
		    !source->init(vec_last(&collector->active)->state, &collector->options,
				  records_of(collector), error))
			return false;
	}
	return true;
}

static u64 read_limit_of(const struct collector_options *options)
{
	return max_u64((options->max_memory ?: UINT64_MAX) / READ_MEMORY_DIVISOR, MIN_READ_LIMIT);
}

struct read_limits collector_read_limits(const struct collector_options *options)
{
	enum target_scope scope = target_choice_scope(&options->targets);
	u64 spare = options->max_memory - min_u64(options->max_memory, MEMORY_WITHOUT_DWARF);

	return (struct read_limits){
		/* DWARF that cannot stay would be unpacked again for each new address. */
		.dwarf_bytes = options->max_memory ? max_u64(spare / 2, MIN_DWARF_LIMIT) : 0,
		/* With PIDs the user has chosen the files. In a cgroup or a host, others have. */
		.bytes = scope == SCOPE_PROCESSES ? 0 : read_limit_of(options),
		.skips_dwarf = scope == SCOPE_HOST,
	};
}

static void expect_command(struct collector *collector)
{
	const struct collector_options *options = &collector->options;
	record_list *list = &collector->task_records;

	describe_command_files(&options->command_files, *options->targets.pids->items,
			       collector_files(collector), &collector->expected);
	list_task_records(&collector->expected, 0, list);
	layout_tracker_expect(collector->layouts, list);
	if (collector->probes)
		probe_watch_take(collector->probes, list);
}

/* Short of descriptors, libbpf takes the kernel's features for missing, so too few are refused. */
static bool allow_many_descriptors(struct error *error)
{
	rlim_t least = LEAST_DESCRIPTORS + DESCRIPTORS_PER_CPU * sysconf(_SC_NPROCESSORS_ONLN);
	struct rlimit limit = {0};

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	return limit.rlim_cur >= least || error_set(error,
						    "profiling takes at least %lu descriptors, and "
						    "%lu are allowed; raise ulimit -n",
						    least, limit.rlim_cur);
}

static bool set_up(struct collector *collector, struct error *error)
{
	const struct collector_options *options = &collector->options;
	struct buffer *records = records_of(collector);

	if (!allow_many_descriptors(error) || !check_privileges(error) || !check_procfs(error) ||
	    !check_btf(error))
		return false;
	if (collector->requests < 0)
		return error_errno(error, "cannot create a descriptor");
	collector->targets = targets_create(&options->targets, error);
	if (!collector->targets || !init_sources(collector, error))
		return false;

	size_t threads = targets_count_threads(collector->targets);

	if (!load_programs(collector, threads, error))
		return false;
	for_each_source_with(attach, each, collector)
		if (!each->source->attach(each->state, collector->programs, error))
			return false;
	if (!options->targets.is_before_exec && missing_access())
		append_note(records, "%s", missing_access());
	if (target_choice_scope(&options->targets) == SCOPE_HOST && own_pid_namespace())
		append_note(records, "only the processes of this PID namespace are profiled");
	collector->watch = task_watch_create(collector->programs, threads, records, error);
	if (!collector->watch || !targets_attach(collector->targets, collector->programs,
						 collector->watch, records, error))
		return false;
	collector->layouts =
		layout_tracker_create(collector->programs, read_limit_of(options), records, error);
	if (!collector->layouts)
		return false;
	if (collector->needs.has_probes) {
		collector->probes = probe_watch_create(collector->programs, options,
						       &collector->needs.probes, error);
		if (!collector->probes)
			return false;
	}
	if (options->targets.is_before_exec)
		expect_command(collector);
	follow_task_records(collector);
	if (collector->probes && !probe_watch_plan(collector->probes, error))
		return false;
	layout_tracker_settle(collector->layouts);
	collector->followed = records->size;
	return true;
}

static u64 max_backlog_of(const struct collector_options *options)
{
	return min_u64(MAX_BACKLOG, (options->max_memory ?: UINT64_MAX) / BACKLOG_MEMORY_DIVISOR);
}

void collector_limit_backlog(struct collector *collector, u64 limit)
{
	__atomic_store_n(&collector->batches.max_backlog,
			 min_u64(limit, max_backlog_of(&collector->options)), __ATOMIC_RELAXED);
}

struct collector *collector_create(const struct collector_options *options, struct error *error)
{
	struct collector *collector = NEW(struct collector);

	*collector = (struct collector){
		.options = *options,
		.needs = source_needs(options),
		.batches.max_backlog = max_backlog_of(options),
		.requests = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
	};
	if (set_up(collector, error))
		return collector;
	collector_destroy(collector);
	return NULL;
}

void collector_destroy(struct collector *collector)
{
	if (!collector)
		return;
	if (collector->has_thread) {
		collector_stop(collector);
		pthread_join(collector->thread, NULL);
	}
	for_each_source_with(deinit, each, collector)
		each->source->deinit(each->state);
	vec_for_each(each, &collector->active)
		free(each->state);
	vec_deinit(&collector->active);
	rings_deinit(&collector->rings);
	probe_watch_destroy(collector->probes);
	layout_tracker_destroy(collector->layouts);
	task_watch_destroy(collector->watch);
	targets_destroy(collector->targets);
	programs_destroy(collector->programs);
	batches_deinit(&collector->batches);
	cleanup_fd(&collector->requests);
	vec_deinit(&collector->to_adopt);
	vec_deinit(&collector->holds);
	vec_deinit(&collector->task_records);
	buffer_deinit(&collector->expected);
	free(collector);
}

void collector_preview(struct collector *collector, record_list *records)
{
	list_task_records(collector->options.targets.is_before_exec ? &collector->expected
								    : records_of(collector),
			  0, records);
}

bool collector_await(struct collector *collector, u64 ns)
{
	return batches_await(&collector->batches, ns);
}

void collector_next(struct collector *collector, struct batch *batch)
{
	batches_take(&collector->batches, batch);
}

const struct collector_options *collector_options(const struct collector *collector)
{
	return &collector->options;
}

struct file_registry *collector_files(const struct collector *collector)
{
	return task_watch_files(collector->watch);
}

struct programs *collector_programs(const struct collector *collector)
{
	return collector->programs;
}

struct probe_watch *collector_probes(const struct collector *collector)
{
	return collector->probes;
}

const struct source_needs *collector_needs(const struct collector *collector)
{
	return &collector->needs;
}
