#include "model/event.h"

#include <assert.h>

#include "model/feature.h"

struct event_type event_types[EVENT_KIND_LIMIT];
struct loss_type loss_types[LOSS_CAUSE_LIMIT];

static const struct event_type core_types[] = {
	{EVENT_PROCESS, "process"},
	{EVENT_THREAD, "thread"},
	{EVENT_EXIT, "exit"},
	{EVENT_LOSS, "loss"},
	{EVENT_NOTE, "note"},
	{EVENT_PROBE_COST, "probe_cost"},
	{EVENT_GAP, "gap", COVERS_COUNT},
	{EVENT_TAKEN_OFF, "taken_off", IS_NAMED},
	{0},
};

static const struct loss_type core_losses[] = {
	{LOSS_UNKNOWN, {"unknown", "events, for a reason that this version does not know"}},
	{LOSS_RING_FULL,
	 {"ring_full", "events, as the ring buffer was full; try a lower -F, or fewer probes"}},
	{LOSS_TASK_EVENTS,
	 {"task_events", "mapping and thread records; some frames may have no name"}},
	{LOSS_UNTRACKED_PROCESS,
	 {"untracked_process", "child processes, as too many ran at once"},
	 COUNTS_PROCESSES},
	{LOSS_DAMAGED_BATCH, {"damaged_batch", "events in damaged parts of the file"}},
	{LOSS_NOT_WRITTEN, {"not_written", "events that the daemon could not write to disk"}},
	{LOSS_UNHEARD,
	 {"unheard", "hits of probes, while profbpf was stopped or got no CPU"},
	 IS_OF_PROBES},
	{LOSS_SKIPPED,
	 {"skipped",
	  "execs and exits on the host that the kernel did not show; some may be a target's"}},
	{LOSS_UNPROBED,
	 {"unprobed", "processes that ran code which had no probes yet"},
	 COUNTS_PROCESSES | IS_OF_PROBES},
	{LOSS_FELL_BEHIND,
	 {"fell_behind", "events, as profbpf fell too far behind; try a lower -F, "
			 "fewer probes or a higher --max-memory"}},
	{LOSS_HELD_UP, {"held_up", "events, as threads were preempted in probes"}},
	{LOSS_STRAY_LINE, {"stray_line", "lines of a folded file that have no count"}},
	{LOSS_BEFORE_EXPORT,
	 {"before_export", "events or more, in the run that this pprof file is of"}},
	{LOSS_MOVED_CODE,
	 {"moved_code", "processes that have moved code out of the probes' reach"},
	 COUNTS_PROCESSES | IS_LASTING | IS_OF_PROBES},
	{LOSS_UNFOLLOWED,
	 {"unfollowed", "processes or CPUs that were not followed in full for a time"},
	 COUNTS_PROCESSES},
	{0},
};

static void add_schema(const struct event_schema *schema, const struct feature *feature)
{
	for (const struct event_type *type = schema->types; type && type->key; type++) {
		assert(type->kind < EVENT_KIND_LIMIT && !event_types[type->kind].key);
		event_types[type->kind] = *type;
		event_types[type->kind].feature = feature;
	}
	for (const struct loss_type *type = schema->losses; type && type->name.key; type++) {
		assert(type->cause < LOSS_CAUSE_LIMIT && !loss_types[type->cause].name.key);
		loss_types[type->cause] = *type;
		loss_types[type->cause].feature = feature;
	}
}

/* Before other constructors, as those of a program that links the reader library may use it. */
__attribute__((constructor(101))) static void index_types(void)
{
	add_schema(&(struct event_schema){core_types, core_losses}, NULL);
	for_each_feature(feature)
		if (feature->events)
			add_schema(feature->events, feature);
}

u16 sample_kind(void)
{
	const struct event_type *type = event_types;

	while (!(type->traits & IS_SAMPLE))
		type++;
	return type->kind;
}

const char *call_outcome_key(enum call_outcome outcome)
{
	static const char *const keys[CALL_OUTCOME_LIMIT] = {
		[CALL_RETURNED] = "returned",
		[CALL_UNWOUND] = "unwound",
		[CALL_UNFINISHED] = "unfinished",
		[CALL_UNTIMED] = "untimed",
		[CALL_CUT] = "cut",
	};

	return keys[outcome];
}

bool event_clip(struct event *event, u64 from, u64 to)
{
	u64 span = event_span(event), end = min_u64(event->time, to);
	u64 start = max_u64(event->time - min_u64(span, event->time), from);

	if (!span)
		return event->time < to;
	if (start >= end)
		return false;
	event->value = (unsigned __int128)event->value * (end - start) / span;
	if (event_is(event, COVERS_COUNT))
		event->count = end - start;
	else if (end < event->time && event_type_of(event)->cut_short)
		event_type_of(event)->cut_short(event);
	event->time = end;
	return true;
}
