#include "collect/programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>

#include "base/log.h"
#include "collect/checks.h"

/* The skeleton names this type of the BPF side's, which user space never looks into. */
struct cached_rule {
	u64 words[2];
};

#include "cpu.skel.h"

#define MIN_RING_SIZE (2 * MIB)
#define MAX_RING_SIZE (64 * MIB)
/* The ring should hold the copies of stacks that are made while its reader waits for a CPU. */
#define READER_DELAY (25 * NS_PER_MS)
#define USUAL_STACK_COPY (20 * KIB)

struct programs {
	struct cpu_bpf *skeleton;
	bool unwind_in_bpf;
};

PRINTF_LIKE(2, 0)
static int log_libbpf(enum libbpf_print_level level, const char *format, va_list args)
{
	auto_free char *text = NULL;

	if (level == LIBBPF_DEBUG || vasprintf(&text, format, args) < 0)
		return 0;
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
		if (*line)
			log_debug("%s", line);
	return 0;
}

static u32 choose_ring_size(const struct program_options *options)
{
	u64 needed = options->busy_cpus * (READER_DELAY / options->period_ns) * USUAL_STACK_COPY;
	size_t size = MIN_RING_SIZE;

	while (size < MAX_RING_SIZE && size < needed)
		size *= 2;
	return size;
}

/* Returns NULL and sets errno if the kernel refuses. */
static struct cpu_bpf *load(const struct program_options *options, bool unwind_in_bpf)
{
	struct cpu_bpf *skeleton = cpu_bpf__open();

	if (!skeleton)
		return NULL;
	skeleton->rodata->settings = (struct settings){
		.period_ns = options->period_ns,
		.ring_size = choose_ring_size(options),
		.pid_namespace = own_pid_namespace(),
		.measure_weights = options->measure_weights,
	};
	bpf_map__set_max_entries(skeleton->maps.ring, skeleton->rodata->settings.ring_size);
	bpf_program__set_autoload(skeleton->progs.sample_unwinding, unwind_in_bpf);
	bpf_program__set_autoload(skeleton->progs.sample_copying, !unwind_in_bpf);
	bpf_program__set_autoload(skeleton->progs.follow_idle, options->measure_weights);

	int status = cpu_bpf__load(skeleton) ?: cpu_bpf__attach(skeleton);

	if (status) {
		cpu_bpf__destroy(skeleton);
		errno = -status;
		return NULL;
	}
	return skeleton;
}

struct programs *programs_create(const struct program_options *options, struct error *error)
{
	struct programs programs = {.unwind_in_bpf = options->unwinder != UNWINDER_USER};

	libbpf_set_print(log_libbpf);
	programs.skeleton = load(options, programs.unwind_in_bpf);
	if (!programs.skeleton && options->unwinder == UNWINDER_AUTO) {
		programs.unwind_in_bpf = false;
		programs.skeleton = load(options, false);
	}
	if (!programs.skeleton) {
		int refusal = errno;

		if (check_bpf(error))
			error_set(error,
				  "the kernel refused profbpf's BPF programs: %s; --verbose shows "
				  "why",
				  strerror(refusal));
		return NULL;
	}
	return memcpy(NEW(struct programs), &programs, sizeof(programs));
}

void programs_destroy(struct programs *programs)
{
	if (programs)
		cpu_bpf__destroy(programs->skeleton);
	free(programs);
}

bool programs_unwind_in_bpf(const struct programs *programs)
{
	return programs->unwind_in_bpf;
}

struct drop_counts programs_drops(const struct programs *programs)
{
	return *(volatile struct drop_counts *)&programs->skeleton->bss->drops;
}

struct program_descriptors programs_descriptors(const struct programs *programs)
{
	const struct cpu_bpf *skeleton = programs->skeleton;

	return (struct program_descriptors){
		.sampler =
			bpf_program__fd(programs->unwind_in_bpf ? skeleton->progs.sample_unwinding
								: skeleton->progs.sample_copying),
		.ring = bpf_map__fd(skeleton->maps.ring),
		.code_lists = bpf_map__fd(skeleton->maps.code_lists),
		.table_slabs = bpf_map__fd(skeleton->maps.table_slabs),
	};
}

static int targets_of(const struct programs *programs)
{
	return bpf_map__fd(programs->skeleton->maps.targets);
}

/* An enum target_state, or -1 for a process that is not a target. */
static int state_of(const struct programs *programs, u32 pid)
{
	u32 state;

	return bpf_map_lookup_elem(targets_of(programs), &pid, &state) ? -1 : (int)state;
}

bool programs_add_target(struct programs *programs, u32 pid, enum target_state state,
			 struct error *error)
{
	u32 value = state;

	return !bpf_map_update_elem(targets_of(programs), &pid, &value, BPF_ANY) ||
	       error_errno(error, "cannot add process %u to the targets", pid);
}

bool programs_is_target(const struct programs *programs, u32 pid)
{
	return state_of(programs, pid) >= 0;
}

void programs_list_targets(const struct programs *programs, struct id_list *pids)
{
	u32 pid = 0;

	/* The walk starts over if its key is removed meanwhile, so bound it. */
	for (int i = 0; i < 2 * MAX_TARGETS &&
			!bpf_map_get_next_key(targets_of(programs), i ? &pid : NULL, &pid);
	     i++)
		if (state_of(programs, pid) == TARGET_RUNNING)
			vec_push(pids, pid);
}

void programs_forget_target(struct programs *programs, u32 pid)
{
	bpf_map_delete_elem(bpf_map__fd(programs->skeleton->maps.code_lists), &pid);
	if (state_of(programs, pid) == TARGET_EXITED)
		bpf_map_delete_elem(targets_of(programs), &pid);
}

void programs_note_code_change(struct programs *programs, u32 pid, u64 time)
{
	__u64 *slot = &programs->skeleton->bss->code_changed_at[pid % CHANGE_SLOTS];
	__u64 known = __atomic_load_n(slot, __ATOMIC_RELAXED);

	while (known < time && !__atomic_compare_exchange_n(slot, &known, time, true,
							    __ATOMIC_RELAXED, __ATOMIC_RELAXED))
		;
}

u64 programs_code_changed_at(const struct programs *programs, u32 pid)
{
	return __atomic_load_n(&programs->skeleton->bss->code_changed_at[pid % CHANGE_SLOTS],
			       __ATOMIC_RELAXED);
}
