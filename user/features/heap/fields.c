#include "features/heap/events.h"
#include "model/event_fields.h"

static bool is_known(const struct event *event)
{
	return event->kind == EVENT_ALLOCATION || free_cause_of(event) != FREED_UNKNOWN;
}

static void add_allocation(struct fields *fields, const struct event *event)
{
	ADD_FIELDS(fields, typed_field("address", FIELD_ADDRESS, event->address),
		   known_field("size", alloc_size(event), is_known(event)),
		   known_field("bytes", event->value, is_known(event)),
		   text_field("space", memory_space_keys[space_of(event->flags)]),
		   text_field("method", heap_method_names[method_of(event->flags)].key));
}

static void add_type_traits(struct fields *fields, u32 flags)
{
	bool are_known = knows_type_traits(flags);

	ADD_FIELDS(fields, field_if(are_known, flag_field("is_array", flags & ALLOC_IS_ARRAY)),
		   field_if(are_known, flag_field("has_pointers", flags & ALLOC_HAS_POINTERS)));
}

static void add_free(struct fields *fields, const struct event *event)
{
	bool is_free = event->kind == EVENT_FREE;

	ADD_FIELDS(fields,
		   text_field("cause", is_free ? free_cause_keys[free_cause_of(event)] : NULL),
		   known_field("age_ns", event->age, is_free && is_known(event)));
}

static void list_dump(struct fields *fields, const struct event *event)
{
	const char *key = space_of(event->flags) == SPACE_POOL ? "pool" : "type";

	add_allocation(fields, event);
	ADD_FIELDS(fields, string_field(fields, key, event->text));
	if (knows_type_traits(event->flags))
		add_type_traits(fields, event->flags);
	if (event->kind == EVENT_ALLOCATION)
		return;
	add_free(fields, event);
	ADD_FIELDS(fields, known_field("owner_tid", alloc_owner(event), is_known(event)));
	if (alloc_detail(event, DETAIL_GC_CYCLES))
		ADD_FIELDS(fields,
			   number_field("gc_cycles", alloc_detail(event, DETAIL_GC_CYCLES)));
}

static void list_row(struct fields *fields, const struct event *event)
{
	add_allocation(fields, event);
	add_type_traits(fields, event->flags);
	add_free(fields, event);
	ADD_FIELDS(fields, number_field("time_ns", event->time),
		   text_field("kind", event_type_of(event)->key), number_field("pid", event->pid),
		   number_field("tid", event->tid), number_field("count", alloc_count(event)),
		   string_field(fields, "type", event->text),
		   nonzero_field("stack_id", event->stack),
		   nonzero_field("gc_cycles", alloc_detail(event, DETAIL_GC_CYCLES)));
}

static void list_gc_dump(struct fields *fields, const struct event *gc)
{
	ADD_FIELDS(fields, number_field("duration_ns", gc->value),
		   flag_field("is_pause", gc->flags & GC_IS_PAUSE));
}

static void list_gc_row(struct fields *fields, const struct event *gc)
{
	add_event_row(fields, gc);
	ADD_FIELDS(fields, number_field("duration_ns", gc->value),
		   text_field("state", gc->flags & GC_IS_PAUSE ? "pause" : "cycle"));
}

const struct event_fields heap_fields[] = {
	{EVENT_ALLOCATION, list_dump, list_row, "blocks"},
	{EVENT_FREE, list_dump, list_row, "blocks"},
	{EVENT_GC, list_gc_dump, list_gc_row},
	{0},
};

const struct sql_definition heap_sql[] = {
	{2,
	 "CREATE TABLE blocks (\n"
	 "  id INTEGER PRIMARY KEY, time_ns INTEGER, kind TEXT, pid INTEGER, tid INTEGER,\n"
	 "  address INTEGER, size INTEGER, count INTEGER, bytes INTEGER, space TEXT, method TEXT,\n"
	 "  type TEXT, is_array INTEGER, has_pointers INTEGER, cause TEXT, age_ns INTEGER,\n"
	 "  gc_cycles INTEGER, thread_id INTEGER REFERENCES threads,\n"
	 "  stack_id INTEGER REFERENCES stacks, label_set_id INTEGER);\n",
	 "SELECT stack_id FROM blocks WHERE stack_id IS NOT NULL"},
	{0},
};
