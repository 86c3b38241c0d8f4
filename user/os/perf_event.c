#include "os/perf_event.h"

#include <sys/mman.h>
#include <sys/syscall.h>

int perf_event_open(struct perf_event_attr *attr, int tid, int cpu)
{
	attr->size = sizeof(*attr);
	return (int)syscall(SYS_perf_event_open, attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

bool perf_ring_init(struct perf_ring *ring, int fd, size_t size)
{
	void *memory = mmap(NULL, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	*ring = (struct perf_ring){.control = memory == MAP_FAILED ? NULL : memory, .size = size};
	return ring->control;
}

void perf_ring_deinit(struct perf_ring *ring)
{
	if (ring->control)
		munmap(ring->control, getpagesize() + ring->size);
	buffer_deinit(&ring->wrapped);
}

void perf_ring_cut(struct perf_ring *ring)
{
	ring->cut = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

size_t perf_ring_drain(struct perf_ring *ring, perf_record_visitor *visit, void *context)
{
	const u8 *data = (const u8 *)ring->control + getpagesize();
	u64 head = ring->cut, first = ring->control->data_tail;

	for (u64 tail = first; tail < head;) {
		size_t at = tail & (ring->size - 1);
		const struct perf_event_header *header = (const void *)(data + at);
		struct bytes record = bytes_of(header, max_u64(header->size, sizeof(*header)));

		if (at + record.size > ring->size) {
			ring->wrapped.size = 0;
			buffer_append(&ring->wrapped, header, ring->size - at);
			buffer_append(&ring->wrapped, data, at + record.size - ring->size);
			record = buffer_bytes(&ring->wrapped);
		}
		visit(context, header, bytes_from(record, sizeof(*header)));
		tail += record.size;
	}

	u64 used = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE) - first;

	__atomic_store_n(&ring->control->data_tail, head, __ATOMIC_RELEASE);
	return ring->size - min_u64(used, ring->size);
}
