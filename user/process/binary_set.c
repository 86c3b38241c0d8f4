#include "process/binary_set.h"

#include "process/binary.h"

#define TIME_SHARE_DIVISOR 4
#define BURST (8 * NS_PER_SECOND)

struct binary *binary_set_get(struct binary_set *set, const struct mapped_file *file)
{
	struct binary *binary = map_get_pointer(&set->by_file, (uintptr_t)file);

	if (!binary) {
		binary = NEW(struct binary);
		binary->source = file;
		binary->set = set;
		map_put_pointer(&set->by_file, (uintptr_t)file, binary);
	}
	return binary;
}

static void destroy_binary(struct binary *binary)
{
	binary_unload(binary);
	free(binary);
}

void binary_set_remove(struct binary_set *set, struct binary *binary)
{
	map_remove(&set->by_file, (uintptr_t)binary->source);
	destroy_binary(binary);
}

void binary_set_deinit(struct binary_set *set)
{
	map_destroy(&set->by_file, destroy_binary);
}

bool binary_set_has_time(const struct binary_set *set)
{
	return set->paid_until < monotonic_now() + BURST * TIME_SHARE_DIVISOR;
}

void binary_set_charge(struct binary_set *set, u64 cpu_ns)
{
	set->paid_until =
		max_u64(set->paid_until, monotonic_now() - cpu_ns) + cpu_ns * TIME_SHARE_DIVISOR;
}
