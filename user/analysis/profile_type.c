#include "analysis/profile_type.h"

#include "features/cpu/events.h"
#include "features/waits/events.h"

const struct profile_type_name profile_type_names[PROFILE_TYPE_LIMIT] = {
	[PROFILE_CPU] = {"cpu", "CPU time", "of CPU", "ns", format_duration},
	[PROFILE_OFF_CPU] = {"off_cpu", "Time blocked", "blocked", "ns", format_duration},
	[PROFILE_WALL] = {"wall", "Wall time", "of wall time", "ns", format_duration},
	[PROFILE_ALLOC_SPACE] = {"alloc_space", "Bytes allocated", "allocated", "bytes",
				 format_size},
	[PROFILE_ALLOC_OBJECTS] = {"alloc_objects", "Allocations", "allocations", "objects",
				   format_count},
	[PROFILE_INUSE_SPACE] = {"inuse_space", "Live bytes", "live", "bytes", format_size},
	[PROFILE_INUSE_OBJECTS] = {"inuse_objects", "Live blocks", "live blocks", "objects",
				   format_count},
};

static u32 marked_stack(struct catalog *catalog, const struct event *wait)
{
	struct frame mark = {
		.name = catalog_add_string(catalog, wait_kind_name(wait_kind_of(wait))->meaning)};

	return catalog_add_stack(catalog, wait->stack, catalog_add_frame(catalog, mark));
}

bool weigh_event(enum profile_type type, struct catalog *catalog, const struct event *event,
		 u32 thread, struct profile_entry *entry)
{
	*entry = profile_entry_of(event, thread);
	if (event->kind != EVENT_WAIT)
		return event->kind == EVENT_CPU_SAMPLE && type != PROFILE_OFF_CPU;
	if (type == PROFILE_WALL)
		entry->stack = marked_stack(catalog, event);
	return type == PROFILE_WALL ||
	       (type == PROFILE_OFF_CPU && wait_kind_of(event) == WAIT_BLOCKED);
}
