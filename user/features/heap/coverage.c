#include "features/heap/coverage.h"

#include <elf.h>
#include <unistd.h>

#include "abi/sampler.h"
#include "base/text.h"
#include "collect/task_records.h"

#define NAP_US 100
#define MAX_NAPS 30

enum { STAT_NAME = 2, STAT_MEMORY_SIZE = 23, STAT_CODE_START = 26 };

static const struct hidden_heap of_cgo = {
	"what its C code allocates is missing; start it with --alloc=sampled -- COMMAND, unless it "
	"is static, or use --alloc=exact"};

void heap_sight_add(struct heap_sight *sight, const struct probed_file *file, u64 since)
{
	const struct file_plan *samplers = &file->plans[PLAN_SAMPLERS];
	const struct heap_traits *heap = &file->heap;
	bool is_sampler = samplers->stored || samplers->draft.sites.count;

	sight->allocators += heap->exports_malloc;
	sight->libraries += is_sampler && is_sampling_library(file->source.path);
	sight->has_sampler |= is_sampler;
	sight->has_own_malloc |= heap->has_own_malloc;
	/* The loader maps what is preloaded before anything else. */
	sight->is_loaded |=
		heap->is_static || starts_with(path_basename(file->source.path), "libc.so.");
	if (!sight->bypassed_since[heap->bypass])
		sight->bypassed_since[heap->bypass] = since ?: 1;
}

/* The loader of a set-user-ID program ignores LD_PRELOAD. */
static bool is_privileged(u32 pid)
{
	auto_buffer struct buffer storage = {0};

	read_text(&storage, "/proc/%u/auxv", pid);
	for (struct bytes in = bytes_of(storage.data, storage.size); in.size >= 2 * sizeof(u64);) {
		u64 type = bytes_uint(&in, sizeof(u64));

		if (bytes_uint(&in, sizeof(u64)) && type == AT_SECURE)
			return true;
	}
	return false;
}

/* The kernel maps a program, then gives it its environment, and then notes where its code is. */
static bool is_amid_exec(u32 pid)
{
	auto_buffer struct buffer storage = {0};
	char *rest = strrchr(read_text(&storage, "/proc/%u/stat", pid) ?: "", ')');
	bool has_memory = false;

	for (int number = STAT_NAME; rest; number++) {
		const char *field = strsep(&rest, " ");

		if (number == STAT_MEMORY_SIZE)
			has_memory = *field != '0';
		else if (number == STAT_CODE_START)
			return has_memory && *field == '0';
	}
	return false;
}

/* False if it has none yet. That of a process that has gone is empty. */
static bool read_environment(u32 pid, struct buffer *environment)
{
	for (int naps = 0; is_amid_exec(pid); naps++) {
		if (naps == MAX_NAPS)
			return false;
		usleep(NAP_US);
	}
	if (!read_text(environment, "/proc/%u/environ", pid))
		environment->size = 0;
	return true;
}

void heap_sight_expect_library(struct heap_sight *sight, u32 pid)
{
	auto_buffer struct buffer environment = {0};

	if (sight->libraries || sight->is_loaded)
		return;
	sight->awaits_library = !read_environment(pid, &environment) ||
				(environment.size &&
				 memmem(environment.data, environment.size, SAMPLER_LIBRARY,
					strlen(SAMPLER_LIBRARY)) &&
				 !is_privileged(pid));
}

u64 heap_sight_bypassed_since(const struct heap_sight *sight)
{
	return sight->bypassed_since[BYPASSES]
		       ?: sight->allocators > 1 ? sight->bypassed_since[BYPASSES_IF_LINKED]
						: 0;
}

bool heap_sight_needs(const struct heap_sight *sight, enum plan_kind kind)
{
	switch (kind) {
	case PLAN_SAMPLERS:
		return !sight->has_own_malloc;
	case PLAN_ALLOCATORS:
		return sight->has_own_malloc || !(sight->awaits_library || sight->has_sampler);
	case PLAN_BYPASS:
		return !heap_sight_needs(sight, PLAN_ALLOCATORS) &&
		       (sight->libraries || sight->awaits_library) &&
		       (sight->libraries > 1 || heap_sight_bypassed_since(sight));
	default:
		return true;
	}
}

static bool has_setting(const struct buffer *environment, const char *setting)
{
	const char *text = (const char *)environment->data;

	for (size_t at = 0; at < environment->size; at += strlen(text + at) + 1)
		if (starts_with(text + at, setting))
			return true;
	return false;
}

bool heap_sight_judge(const struct heap_sight *sight, const struct probed_file *file, u32 pid,
		      bool is_mapped, struct buffer *records)
{
	const struct hidden_heap *hidden = file->heap.hidden;
	auto_buffer struct buffer environment = {0};

	if (!hidden && file->heap.calls_c && sight->has_sampler && !sight->libraries) {
		if (sight->awaits_library)
			return false;
		hidden = &of_cgo;
	}
	if (!hidden)
		return true;
	if (hidden->setting) {
		if (!is_mapped || !read_environment(pid, &environment))
			return false;
		if (has_setting(&environment, hidden->setting))
			return true;
	}

	auto_free char *note =
		xasprintf("%.100s: %s", path_basename(file->source.path), hidden->note);

	append_loss(records, LOSS_UNSEEN_ALLOCATIONS, pid, *hidden->note ? note : "");
	return true;
}
