#include "features/calls/counters.h"

#include "features/calls/events.h"

#define UNKNOWN UINT64_MAX

#define SET_CHANGE(details, detail, call, counter) \
	set_change(details, detail, (call).before->counter, (call).after->counter)

static void set_change(struct details *details, enum detail detail, u64 before, u64 after)
{
	if (before != UNKNOWN && after != UNKNOWN)
		set_detail(details, detail, (i64)(after - before));
}

/* The sum is exact. The kernel splits user from system time only at a tick, and so do we. */
static void add_own_cpu(struct details *details, struct counted_call call)
{
	const struct probe_counters *before = call.before, *after = call.after;
	u64 cpu =
		call.duration_ns - min_u64(call.duration_ns, after->waited_ns - before->waited_ns);
	u64 user = after->user_ns - before->user_ns, system = after->system_ns - before->system_ns;

	if (before->waited_ns == UNKNOWN || after->waited_ns == UNKNOWN)
		return;
	if (!user && !system) {
		user = after->user_ns;
		system = after->system_ns;
	}
	system = system ? (u64)((double)cpu * (double)system / (double)(user + system)) : 0;
	set_detail(details, DETAIL_USER_NS, (i64)(cpu - min_u64(cpu, system)));
	set_detail(details, DETAIL_SYSTEM_NS, (i64)system);
}

static void add_memory(struct details *details, struct counted_call call)
{
	i64 resident = (i64)call.after->resident_pages;
	u64 peak = max_u64(call.after->peak_pages, max_u64(resident, call.before->resident_pages));

	set_detail(details, DETAIL_RESIDENT, resident * getpagesize());
	set_detail(details, DETAIL_RESIDENT_CHANGE,
		   (resident - (i64)call.before->resident_pages) * getpagesize());
	set_detail(details, DETAIL_RESIDENT_PEAK, (i64)peak * getpagesize());
	set_detail(details, DETAIL_SWAP, (i64)call.after->swapped_pages * getpagesize());
}

void add_counter_details(struct details *details, u32 counters, struct counted_call call)
{
	if (counters & COUNTER_CPU) {
		if (call.is_on_one_thread)
			add_own_cpu(details, call);
		SET_CHANGE(details, DETAIL_CHILDREN_USER_NS, call, children_user_ns);
		SET_CHANGE(details, DETAIL_CHILDREN_SYSTEM_NS, call, children_system_ns);
	}
	if (counters & COUNTER_MEMORY)
		add_memory(details, call);
	if (counters & COUNTER_IO && call.is_on_one_thread) {
		SET_CHANGE(details, DETAIL_MINOR_FAULTS, call, minor_faults);
		SET_CHANGE(details, DETAIL_MAJOR_FAULTS, call, major_faults);
		SET_CHANGE(details, DETAIL_BYTES_READ, call, bytes_read);
		SET_CHANGE(details, DETAIL_BYTES_WRITTEN, call, bytes_written);
		SET_CHANGE(details, DETAIL_VOLUNTARY_SWITCHES, call, voluntary_switches);
		SET_CHANGE(details, DETAIL_INVOLUNTARY_SWITCHES, call, involuntary_switches);
	}
}
