/*
 * The functions by which profbpf's user space reaches the kernel and its targets, answered from the
 * mock kernel. The linker sends each call of a STAND_IN here: snapshots.mk reads the list.
 */
#include <bpf/bpf.h>
#include <err.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/text.h"
#include "collect/collector.h"
#include "collect/source.h"
#include "mock_kernel.h"
#include "os/target_memory.h"

#define STAND_IN(function) __typeof__(function) __wrap_##function

STAND_IN(bpf_map_create);
STAND_IN(bpf_map_lookup_elem);
STAND_IN(bpf_map_update_elem);
STAND_IN(bpf_map_delete_elem);
STAND_IN(programs_fd);
STAND_IN(programs_load_unwinder);
STAND_IN(programs_options);
STAND_IN(programs_shared);
STAND_IN(collector_needs);
STAND_IN(collector_options);
STAND_IN(collector_programs);
STAND_IN(collector_probes);
STAND_IN(collector_next);
STAND_IN(procfs_exists);
STAND_IN(procfs_find_mapping);
STAND_IN(target_memory_init);
STAND_IN(target_memory_read);

/* In place of descriptors. */
enum { CODE_LISTS = -2, TABLE_SLABS = -3, THREAD_SOURCES = -4 };

struct mock_kernel kernel;

/* Only slabs are made at run time, and user space maps them. */
int __wrap_bpf_map_create(enum bpf_map_type type, const char *name, __u32 key_size,
			  __u32 value_size, __u32 count, const struct bpf_map_create_opts *options)
{
	int array = memfd_create(name, MFD_CLOEXEC);

	if (array < 0 || ftruncate(array, (off_t)value_size * count))
		err(1, "cannot make the map %s", name);
	return array;
}

static struct table_slab map_slab(int array)
{
	struct stat status;
	void *words = fstat(array, &status)
			      ? MAP_FAILED
			      : mmap(NULL, status.st_size, PROT_READ, MAP_SHARED, array, 0);

	if (words == MAP_FAILED)
		err(1, "cannot map a slab");
	return (struct table_slab){words, status.st_size / sizeof(u64)};
}

int __wrap_bpf_map_update_elem(int map, const void *key, const void *value, __u64 flags)
{
	u32 index = *(const u32 *)key;

	if (map == TABLE_SLABS) {
		kernel.slabs[index] = map_slab(*(const int *)value);
	} else if (map == CODE_LISTS) {
		kernel.code_list = *(const struct code_list *)value;
		kernel.code_list_pid = index;
	} else if (map == THREAD_SOURCES) {
		kernel.sources = *(const struct thread_sources *)value;
		kernel.sources_pid = index;
	} else {
		errx(1, "user space writes to a map that %s lacks", __FILE__);
	}
	return 0;
}

int __wrap_bpf_map_lookup_elem(int map, const void *key, void *value)
{
	if (map != THREAD_SOURCES)
		errx(1, "user space reads a map that %s lacks", __FILE__);
	if (*(const u32 *)key != kernel.sources_pid)
		return -ENOENT;
	memcpy(value, &kernel.sources, sizeof(kernel.sources));
	return 0;
}

int __wrap_bpf_map_delete_elem(int map, const void *key)
{
	u32 *pid = map == CODE_LISTS	   ? &kernel.code_list_pid
		   : map == THREAD_SOURCES ? &kernel.sources_pid
					   : NULL;

	if (!pid)
		errx(1, "user space deletes from a map that %s lacks", __FILE__);
	if (*pid != *(const u32 *)key)
		return -ENOENT;
	*pid = 0;
	return 0;
}

int __wrap_programs_fd(const struct programs *programs, const char *name)
{
	return !strcmp(name, "code_lists")	 ? CODE_LISTS
	       : !strcmp(name, "table_slabs")	 ? TABLE_SLABS
	       : !strcmp(name, "thread_sources") ? THREAD_SOURCES
						 : -1;
}

bool __wrap_programs_load_unwinder(struct programs *programs, const char *runtime, u32 kind,
				   struct error *error)
{
	return true;
}

const struct program_options *__wrap_programs_options(const struct programs *programs)
{
	static const struct program_options options = {.unwinder = UNWINDER_BPF};

	return &options;
}

volatile struct shared_variables *__wrap_programs_shared(const struct programs *programs)
{
	static struct shared_variables shared;

	return &shared;
}

/* As for `profbpf -p PID` with no limits. */
const struct collector_options *__wrap_collector_options(const struct collector *collector)
{
	static struct id_list pids = {&kernel.code_list_pid, 1};
	static const struct collector_options options = {.targets.pids = &pids};

	return &options;
}

const struct source_needs *__wrap_collector_needs(const struct collector *collector)
{
	static const struct source_needs none;

	return &none;
}

struct programs *__wrap_collector_programs(const struct collector *collector)
{
	return NULL;
}

struct probe_watch *__wrap_collector_probes(const struct collector *collector)
{
	return NULL;
}

void __wrap_collector_next(struct collector *collector, struct batch *batch)
{
	batch->records.size = 0;
	buffer_append(&batch->records, kernel.ring.data, kernel.ring.size);
	batch->complete_until = ++kernel.now;
	kernel.ring.size = 0;
}

bool __wrap_procfs_exists(u32 pid)
{
	return true;
}

u64 __wrap_procfs_find_mapping(u32 tid, const char *const *prefixes)
{
	vec_for_each(line, &kernel.snapshot->maps) {
		struct maps_line mapping = split_maps_line(*line);

		for (const char *const *prefix = prefixes; *prefix; prefix++)
			if (starts_with(mapping.path, *prefix))
				return mapping.start;
	}
	return 0;
}

void __wrap_target_memory_init(struct target_memory *memory, u32 tid)
{
	*memory = (struct target_memory){-1, -1};
}

bool __wrap_target_memory_read(const struct target_memory *memory, void *to, size_t size,
			       u64 address)
{
	return snapshot_read(kernel.snapshot, to, size, address);
}
