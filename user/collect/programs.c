#include "collect/programs.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>

#include "base/log.h"
#include "base/text.h"
#include "collect/checks.h"
#include "collect/probes/uprobe_support.h"
#include "collect/program_fallback.h"
#include "collect/unwinder_programs.h"
#include "collect/usercopy_lock.h"
#include "programs.skel.h"

#define MIN_RING_SIZE (2 * MIB)
#define MIN_SAMPLE_RING_SIZE (512 * KIB) /* the largest copy of a stack fits */
#define MAX_RING_SIZE (64 * MIB)
/* The ring should hold the copies of stacks that are made while its reader waits for a CPU. */
#define READER_DELAY (25 * NS_PER_MS)
#define USUAL_STACK_COPY (20 * KIB)
#define RING_MEMORY_DIVISOR 16
/* For threads that were preempted at a probe. */
#define MIN_SPARE_SCRATCH 64
#define MAX_SPARE_SCRATCH 256
#define MEMORY_FOR_SCRATCH MIB /* of the cap; one buffer takes 30 KB */

#define BUCKET_SIZE 16 /* what the kernel adds to a hash map for each possible entry */
#define CODE_SIZE (256 * KIB)

struct programs {
	struct programs_bpf *skeleton;
	struct program_options options;
	int_list sample_rings;
	unwinder_programs unwinders;
	bool can_disable_preemption;
};

static const struct bpf_part process_part = {
	"follow_fork,follow_exec,back_up_exec_1,back_up_exec_2,back_up_exec_3,follow_exit,"
	"back_up_exit_1,back_up_exit_2,back_up_exit_3,follow_cpus"};
static const struct bpf_part move_part = {"follow_move"};
static const struct bpf_part cgroup_part = {"follow_move,follow_new_cgroup",
					    {{"target_cgroups", MAX_TARGET_CGROUPS}}};
static const struct bpf_part probe_part = {
	"take_hit",
	{{"probe_sites", MAX_PROBE_SITES},
	 {"probe_args", MAX_PROBE_ARGS},
	 {"probe_words", MAX_PROBE_WORDS},
	 {"call_starts", CALL_START_SLOTS},
	 {"slowest_calls", MAX_PROBE_TARGETS},
	 {"pending_records", MAX_PENDING_RECORDS}},
	.ring_size = 16 * MIB, /* a CPU can hit a probe each microsecond */
};
static const struct bpf_part probe_cost_part = {
	"sample_progress",
	{{"thread_costs", THREAD_COST_SLOTS}, {"progress_ring", PROGRESS_RING_SIZE}},
	.reads_in_interrupts = true,
};

#define for_each_part(part, parts)                                                                \
	for (const struct bpf_part *const *row_ = (parts), *part; row_ < (parts) + MAX_BPF_PARTS; \
	     row_++)                                                                              \
		if ((part = *row_))

void use_bpf(struct program_options *options, const struct bpf_part *part)
{
	size_t at = 0;

	while (options->parts[at])
		at++;
	options->parts[at] = part;
}

/* Of the last load. Only libbpf's log names the program. */
static struct refusal last_refusal;

PRINTF_LIKE(2, 0)
static int log_libbpf(enum libbpf_print_level level, const char *format, va_list args)
{
	auto_free char *text = NULL;

	if (level == LIBBPF_DEBUG || vasprintf(&text, format, args) < 0)
		return 0;
	if (level == LIBBPF_WARN)
		refusal_read_warning(&last_refusal, text);
	log_lines(text);
	return 0;
}

/* Doubles `size` until it is enough, if each of so many rings can have that. */
static u32 grow_ring(const struct program_options *options, u64 size, u64 needed, u64 rings)
{
	u64 share = (options->max_memory ?: UINT64_MAX) / RING_MEMORY_DIVISOR;

	while (size * 2 * rings <= min_u64(share, MAX_RING_SIZE) && size < needed)
		size *= 2;
	return size;
}

static u64 room_for_samples_of_cpu(const struct program_options *options)
{
	return options->period_ns ? READER_DELAY / options->period_ns * USUAL_STACK_COPY : 0;
}

static bool has_sample_rings(const struct program_options *options)
{
	return options->period_ns && options->measure_weights;
}

static u32 choose_sample_ring_size(const struct program_options *options)
{
	return grow_ring(options, MIN_SAMPLE_RING_SIZE,
			 max_u64(room_for_samples_of_cpu(options), MIN_RING_SIZE),
			 libbpf_num_possible_cpus());
}

static u32 choose_ring_size(const struct program_options *options)
{
	u64 cpus = has_sample_rings(options) ? 0 : options->busy_cpus;
	u64 needed = cpus * room_for_samples_of_cpu(options);

	for_each_part(part, options->parts)
		needed = max_u64(needed, part->ring_size);
	return grow_ring(options, MIN_RING_SIZE, needed, 1);
}

static u32 count_probe_scratch(const struct program_options *options)
{
	u64 affordable = (options->max_memory ?: UINT64_MAX) / MEMORY_FOR_SCRATCH;

	return libbpf_num_possible_cpus() +
	       min_u64(max_u64(affordable, MIN_SPARE_SCRATCH), MAX_SPARE_SCRATCH);
}

static void add_part(struct programs_bpf *skeleton, const struct bpf_part *part)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, skeleton->obj)
		if (is_listed(part->programs ?: "", bpf_program__name(program)))
			bpf_program__set_autoload(program, true);
	for (size_t i = 0; i < ARRAY_SIZE(part->maps) && part->maps[i].name; i++)
		bpf_map__set_max_entries(
			bpf_object__find_map_by_name(skeleton->obj, part->maps[i].name),
			part->maps[i].entries);
	if (part->constant)
		((bool *)skeleton->rodata)[part->constant - 1] = true;
	if (part->prepare)
		part->prepare(skeleton);
}

static void prepare(struct programs_bpf *skeleton, const struct programs *programs)
{
	const struct settings *settings = &skeleton->rodata->settings;
	struct bpf_program *program;

	bpf_object__for_each_program(program, skeleton->obj)
		bpf_program__set_autoload(program, false);
	for_each_part(part, programs->options.parts)
		add_part(skeleton, part);
	bpf_map__set_max_entries(skeleton->maps.ring, settings->ring_size);
	if (settings->has_sample_rings)
		bpf_map__set_max_entries(skeleton->maps.sample_rings, libbpf_num_possible_cpus());
	/* Before Linux 6.1, a program on a perf event may use no map that allocates. */
	if (!settings->unwinds_in_bpf)
		bpf_map__set_map_flags(skeleton->maps.thread_sources, 0);
	if (settings->scope == SCOPE_HOST)
		bpf_map__set_max_entries(skeleton->maps.targets, 1);
	if (programs->options.has_probes)
		bpf_map__set_max_entries(skeleton->maps.probe_scratches,
					 settings->probe_scratch_count);
	if (programs->options.has_multi_links)
		bpf_program__set_expected_attach_type(skeleton->progs.take_hit,
						      (enum bpf_attach_type)ATTACH_UPROBE_MULTI);
	if (settings->probes_sleep)
		bpf_program__set_flags(skeleton->progs.take_hit, BPF_F_SLEEPABLE);
}

/* Returns NULL and sets `last_refusal` if the kernel refuses. */
static struct programs_bpf *load(struct programs *programs)
{
	const struct program_options *options = &programs->options;
	struct programs_bpf *skeleton = programs_bpf__open();

	last_refusal = (struct refusal){errno};
	if (!skeleton)
		return NULL;
	skeleton->rodata->settings = (struct settings){
		.period_ns = options->period_ns,
		.ring_size = choose_ring_size(options),
		.pid_namespace = own_pid_namespace(),
		.measure_weights = options->measure_weights,
		.has_sample_rings = has_sample_rings(options),
		.scope = options->scope,
		.hierarchy = options->hierarchy,
		.page_size = getpagesize(),
		.unwinds_in_bpf = programs_unwind_in_bpf(programs),
		.probe_scratch_count = count_probe_scratch(options),
		.probes_sleep = options->probes_sleep,
		.probes_take_stacks = options->probes_take_stacks,
		.can_disable_preemption = programs->can_disable_preemption,
	};
	prepare(skeleton, programs);

	int status = load_without_unwinders(skeleton->skeleton, &programs->unwinders)
			     ?: programs_bpf__attach(skeleton);

	if (!status)
		return skeleton;
	programs_bpf__destroy(skeleton);
	last_refusal.error = -status;
	return NULL;
}

static bool add_sample_rings(struct programs *programs, struct error *error)
{
	const struct bpf_map *all = programs->skeleton->maps.sample_rings;
	u32 size = choose_sample_ring_size(&programs->options);

	for (u32 cpu = 0; cpu < bpf_map__max_entries(all); cpu++) {
		int ring = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "sample_ring", 0, 0, size, NULL);

		if (ring >= 0)
			vec_push(&programs->sample_rings, ring);
		if (ring < 0 || bpf_map_update_elem(bpf_map__fd(all), &cpu, &ring, BPF_ANY))
			return error_errno(error, "cannot create a BPF ring buffer for CPU %u",
					   cpu);
	}
	return true;
}

static bool check_probe_stack(const struct programs *programs, struct error *error)
{
	return find_stack_kind(programs_fd(programs, "take_hit")) != STACK_OF_CPU ||
	       error_set(error, "this kernel makes all threads share one stack in a probe, and "
				"could crash; run without probes, and report its version as a bug");
}

static bool kernel_has_function(const char *name)
{
	struct btf *types = btf__load_vmlinux_btf();
	bool has_it = types && btf__find_by_name_kind(types, name, BTF_KIND_FUNC) > 0;

	btf__free(types);
	return has_it;
}

static bool load_with_fallbacks(struct programs *programs, struct error *error)
{
	const struct program_options wanted = programs->options;

	while (!(programs->skeleton = load(programs)) &&
	       fall_back(&programs->options, &wanted, &last_refusal))
		log_debug("the kernel has refused %s; trying with less", last_refusal.program);

	const struct refusal refusal = last_refusal;

	return programs->skeleton ||
	       (check_bpf(error) &&
		error_set(error,
			  "the kernel refused profbpf's BPF programs: %s%s%s; --verbose shows why",
			  refusal.program, *refusal.program ? ": " : "",
			  describe_errno(refusal.error)));
}

static bool set_up(struct programs *programs, struct error *error)
{
	struct program_options *options = &programs->options;
	bool reads_in_interrupts = false;

	use_bpf(options, &process_part);
	if (options->scope == SCOPE_CGROUPS)
		use_bpf(options, &cgroup_part);
	else if (!access("/proc/self/cgroup", F_OK))
		use_bpf(options, &move_part);
	if (options->has_probes) {
		use_bpf(options, &probe_part);
		use_bpf(options, &probe_cost_part);
		options->has_multi_links = has_multi_links();
		programs->can_disable_preemption = kernel_has_function("bpf_preempt_disable");
	}
	for_each_part(part, options->parts)
		reads_in_interrupts |= part->reads_in_interrupts;
	if ((reads_in_interrupts && !check_usercopy_lock(error)) ||
	    !load_with_fallbacks(programs, error))
		return false;
	return (!options->has_probes || check_probe_stack(programs, error)) &&
	       (!has_sample_rings(options) || add_sample_rings(programs, error));
}

struct programs *programs_create(const struct program_options *options, struct error *error)
{
	struct programs *programs = NEW(struct programs);

	programs->options = *options;
	libbpf_set_print(log_libbpf);
	register_unwinder_sections();
	if (set_up(programs, error))
		return programs;
	programs_destroy(programs);
	return NULL;
}

/* To take a tracepoint's first program from before the others, the kernel waits for RCU. */
static void detach_in_reverse(const struct bpf_object_skeleton *skeleton)
{
	for (int i = skeleton->prog_cnt; i--;) {
		bpf_link__destroy(*skeleton->progs[i].link);
		*skeleton->progs[i].link = NULL;
	}
}

void programs_destroy(struct programs *programs)
{
	if (!programs)
		return;
	vec_for_each(ring, &programs->sample_rings)
		close(*ring);
	vec_deinit(&programs->sample_rings);
	unwinder_programs_deinit(&programs->unwinders);
	if (programs->skeleton)
		detach_in_reverse(programs->skeleton->skeleton);
	programs_bpf__destroy(programs->skeleton);
	free(programs);
}

bool programs_load_unwinder(struct programs *programs, const char *runtime, u32 kind,
			    struct error *error)
{
	return load_unwinder(programs->skeleton->obj, &programs->unwinders, runtime, kind, error);
}

const struct program_options *programs_options(const struct programs *programs)
{
	return &programs->options;
}

struct programs_bpf *programs_skeleton(const struct programs *programs)
{
	return programs->skeleton;
}

static u64 count_skips(const struct bpf_program *program)
{
	struct bpf_prog_info info = {0};

	bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &(u32){sizeof(info)});
	return info.recursion_misses;
}

struct skip_counts programs_skips(const struct programs *programs)
{
	const __typeof__(programs->skeleton->progs) *all = &programs->skeleton->progs;

	return (struct skip_counts){
		count_skips(all->follow_exec) + count_skips(all->follow_exit),
		count_skips(all->back_up_exec_3) + count_skips(all->back_up_exit_3),
		__atomic_load_n(&programs->skeleton->bss->events_backed_up, __ATOMIC_RELAXED)};
}

/* Older kernels report what a map could grow to, and not what it takes. */
static size_t map_memory(const struct bpf_map *map)
{
	size_t entries = bpf_map__max_entries(map), value = bpf_map__value_size(map);

	switch (bpf_map__type(map)) {
	case BPF_MAP_TYPE_RINGBUF:
		return entries;
	case BPF_MAP_TYPE_PERCPU_ARRAY:
		return entries * value * libbpf_num_possible_cpus();
	case BPF_MAP_TYPE_HASH:
		return entries *
		       (BUCKET_SIZE +
			(bpf_map__map_flags(map) & BPF_F_NO_PREALLOC ? 0 : value + ENTRY_OVERHEAD));
	default:
		return entries * value;
	}
}

size_t programs_memory(const struct programs *programs, size_t threads)
{
	const struct bpf_map *map;
	size_t size = CODE_SIZE;

	bpf_object__for_each_map(map, programs->skeleton->obj)
		size += map_memory(map);
	size += programs->sample_rings.count * choose_sample_ring_size(&programs->options);
	for_each_part(part, programs->options.parts)
		size += threads * part->bytes_per_thread;
	return size;
}

int programs_fd(const struct programs *programs, const char *name)
{
	const struct bpf_object *object = programs->skeleton->obj;
	const struct bpf_map *map = bpf_object__find_map_by_name(object, name);

	return map ? bpf_map__fd(map)
		   : bpf_program__fd(bpf_object__find_program_by_name(object, name));
}

const int_list *programs_sample_rings(const struct programs *programs)
{
	return &programs->sample_rings;
}

volatile struct shared_variables *programs_shared(const struct programs *programs)
{
	return &programs->skeleton->bss->shared;
}

struct probe_tally programs_probe_tally(const struct programs *programs)
{
	size_t cpus = libbpf_num_possible_cpus();
	auto_free struct probe_tally *each = xcalloc(cpus, sizeof(*each));
	struct probe_tally sum = {0};

	bpf_map_lookup_elem(bpf_map__fd(programs->skeleton->maps.probe_tallies), &(u32){0}, each);
	for (size_t cpu = 0; cpu < cpus; cpu++)
		add_tally(&sum, &each[cpu], 1);
	return sum;
}

void programs_note_code_change(struct programs *programs, u32 pid, u64 time)
{
	__u64 *slot = &programs->skeleton->bss->shared.code_changed_at[pid % CHANGE_SLOTS];
	__u64 known = __atomic_load_n(slot, __ATOMIC_RELAXED);

	while (known < time && !__atomic_compare_exchange_n(slot, &known, time, true,
							    __ATOMIC_RELAXED, __ATOMIC_RELAXED))
		;
}
