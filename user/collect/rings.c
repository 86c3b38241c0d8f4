#include "collect/rings.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/mman.h>

static int take_sample_record(void *context, void *data, size_t size)
{
	struct rings *rings = context;

	rings->visit(rings->context, data);
	return 0;
}

static int take_shared_record(void *context, void *data, size_t size)
{
	struct rings *rings = context;
	const struct record_header *record = data;

	rings->visit(rings->context, record);
	rings->latest = max_u64(rings->latest, record->time);
	/* Or targets that write as fast as we read would keep us here. */
	return record->time > rings->enough ? -EAGAIN : 0;
}

static bool add_ring(struct rings *rings, int ring, ring_buffer_sample_fn take)
{
	if (rings->reader)
		return !ring_buffer__add(rings->reader, ring, take, rings);
	rings->reader = ring_buffer__new(ring, take, rings, NULL);
	return rings->reader;
}

static bool map_position(struct rings *rings, int ring, enum ring_position which)
{
	off_t page = getpagesize();
	void *mapped = mmap(NULL, page, PROT_READ, MAP_SHARED, ring, which * page);

	rings->positions[which] = mapped == MAP_FAILED ? NULL : mapped;
	return rings->positions[which];
}

bool rings_init(struct rings *rings, const struct programs *programs, ring_visitor *visit,
		void *context, struct error *error)
{
	int shared = programs_fd(programs, "ring");
	bool ok = true;

	*rings = (struct rings){.visit = visit, .context = context};
	vec_for_each(ring, programs_sample_rings(programs))
		ok = ok && add_ring(rings, *ring, take_sample_record);
	/* It comes last, as leaving one ring early leaves those after it unread. */
	ok = ok && add_ring(rings, shared, take_shared_record) &&
	     map_position(rings, shared, RING_CONSUMER) &&
	     map_position(rings, shared, RING_PRODUCER);
	return ok || error_errno(error, "cannot map the BPF ring buffer");
}

void rings_deinit(struct rings *rings)
{
	for (enum ring_position which = 0; which < RING_POSITIONS; which++)
		if (rings->positions[which])
			munmap(rings->positions[which], getpagesize());
	ring_buffer__free(rings->reader);
}

int rings_descriptor(const struct rings *rings)
{
	return ring_buffer__epoll_fd(rings->reader);
}

void rings_drain(struct rings *rings, u64 enough)
{
	u64 produced = __atomic_load_n(rings->positions[RING_PRODUCER], __ATOMIC_ACQUIRE);

	rings->enough = enough;
	if (ring_buffer__consume(rings->reader) != -EAGAIN &&
	    *rings->positions[RING_CONSUMER] < produced)
		rings->held_up_since = rings->latest;
	else
		rings->held_up_since = UINT64_MAX;
}
