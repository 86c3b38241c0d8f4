#include "os/perf_event.h"

#include <errno.h>
#include <sys/ioctl.h>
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

static bool explain_refusal(u32 cpu, struct error *error)
{
	if (errno == EACCES || errno == EPERM)
		return error_set(
			error, "perf events are not permitted here, by kernel.perf_event_paranoid, "
			       "seccomp or a user namespace; run as the host's root");
	if (errno == ENOSYS)
		return error_set(error,
				 "the perf_event_open system call is missing; boot a kernel built "
				 "with CONFIG_PERF_EVENTS=y, or allow the call in seccomp");
	return error_errno(error, "cannot open a perf event on CPU %u", cpu);
}

static bool open_on_cpu(struct cpu_events *events, struct perf_event_attr *attr, size_t count,
			u32 cpu, struct error *error)
{
	size_t first = events->descriptors.count;

	while (events->descriptors.count < first + count) {
		int event = perf_event_open(attr, ALL_TASKS, (int)cpu);

		if (event < 0) {
			/* It may just have gone off line. */
			bool ok = errno == ENODEV || explain_refusal(cpu, error);

			while (events->descriptors.count > first)
				close(events->descriptors.items[--events->descriptors.count]);
			return ok;
		}
		vec_push(&events->descriptors, event);
	}
	vec_push(&events->cpus, cpu);
	return true;
}

bool cpu_events_open(struct cpu_events *events, struct perf_event_attr attr, size_t per_cpu,
		     struct error *error)
{
	auto_vec struct id_list cpus = {0};
	bool ok = online_cpus(&cpus) ||
		  error_set(error, "cannot read /sys/devices/system/cpu/online; mount /sys");

	attr.disabled = true;
	for (size_t i = 0; i < cpus.count && ok; i++)
		ok = open_on_cpu(events, &attr, per_cpu, cpus.items[i], error);
	return ok && (events->cpus.count || explain_refusal(0, error));
}

void cpu_events_close(struct cpu_events *events)
{
	vec_for_each(event, &events->descriptors)
		close(*event);
	vec_deinit(&events->descriptors);
	vec_deinit(&events->cpus);
}

bool cpu_events_attach(const struct cpu_events *events, int bpf_program, struct error *error)
{
	cpu_events_enable(events, false);
	vec_for_each(event, &events->descriptors)
		if (ioctl(*event, PERF_EVENT_IOC_SET_BPF, bpf_program))
			return error_errno(error, "cannot attach BPF to a perf event");
	return true;
}

void cpu_events_enable(const struct cpu_events *events, bool enable)
{
	vec_for_each(event, &events->descriptors)
		ioctl(*event, enable ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}
