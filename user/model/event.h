/*
 * What happened, after ordering and naming: the same whether it is live or read from a file.
 *
 * Every event is the same struct, and its `kind` selects a struct event_type, which says what the
 * members mean. The core records, selects, trims and exports events by that description alone.
 * Recordings store the numbers of kinds, flags, details and causes of loss, so those never change.
 *
 * To add a kind of event, or a cause of loss:
 *   1. Take the next free number in docs/recording-format.md, and describe it there.
 *   2. Name it and its flags in your feature's events.h, and give it a row in events.c. That file
 *      is part of the reader library, so it may use only base/ and model/.
 *   3. Sum it in an analyzer: analysis/analyzer.h.
 *   4. Give it a name in include/profbpf/reader.h.
 */
#pragma once

#include "abi/stack_end.h"
#include "base/bytes.h"

#define MAX_NOTES 100 /* distinct ones that are kept */

/* No event reaches further back. What takes longer comes in parts. */
#define MAX_EVENT_SPAN (2 * NS_PER_SECOND)

/* The core's own kinds. */
enum event_kind {
	/* From here on `pid` is `text`, first seen at the time `value`, in the place `labels`. */
	EVENT_PROCESS = 2,
	EVENT_THREAD = 3, /* from here on `tid` is named `text` */
	EVENT_EXIT = 4,	  /* the process `pid` ended a while ago, and will have no more events */
	/* `value` things were lost, by the cause in `flags`. Damage spans `count` batches. */
	EVENT_LOSS = 5,
	EVENT_NOTE = 6,	       /* `text` is something that a reader of the results should know */
	EVENT_PROBE_COST = 14, /* probes cost the target `value` ns in the `count` ns up to now */
	EVENT_GAP = 15,	       /* nothing was kept of the `count` ns up to now */
	/* The probes on the innermost function of `stack` are detached. Repeated each second. */
	EVENT_TAKEN_OFF = 25,
	EVENT_KIND_LIMIT = 64,
};

/* Their flags. */
enum {
	/* It only reports the command's status at the run's end, in `value`, as a shell would. */
	EXIT_OF_COMMAND = 1 << 0,
	COMMAND_RUNS_ON = 1 << 1, /* beside that: it has none yet, and `pid` is 0 */
	PROBES_WERE_OFF = 1 << 0, /* to keep within --max-overhead */
	COST_MAY_BE_LOW = 1 << 1, /* the target did too little beside them to be measured */
	GAP_IS_INTERVAL = 1 << 0, /* between two windows, which are scaled up to cover it */
};

/* The flags of any event of a thread. The bits from 10 up are its kind's own. */
enum {
	SAMPLE_END_MASK = 0xff,		/* an enum stack_end */
	SAMPLE_UNWOUND_IN_BPF = 1 << 8, /* with no help from user space */
	SAMPLE_LATE = 1 << 9,		/* it arrived after later events had been handed on */
	/* With IS_SAMPLE: lately its thread has hardly slept, or the targets fill its CPU. */
	SAMPLE_IS_SATURATED = 1 << 14,
	/* With IS_TRACED. */
	CALL_OUTCOME_SHIFT = 10, /* three bits: an enum call_outcome */
	CALL_IS_SUM = 1 << 13,	 /* of `count` spans too fast to list, with times much alike */
};

enum call_outcome {
	CALL_RETURNED = 0,
	CALL_UNWOUND = 1,    /* by an exception, a panic or longjmp */
	CALL_UNFINISHED = 2, /* when its thread or the run ended; its time is that so far */
	CALL_UNTIMED = 3,    /* its end was not seen; `value` gives only when it began */
	CALL_CUT = 4,	     /* as unfinished, when the probes were paused */
	CALL_OUTCOME_LIMIT,
};

/* The core's own causes of loss. */
enum loss_cause {
	LOSS_UNKNOWN = 0,
	LOSS_RING_FULL = 1,
	LOSS_TASK_EVENTS = 2,
	LOSS_UNTRACKED_PROCESS = 3,
	LOSS_DAMAGED_BATCH = 4,
	LOSS_NOT_WRITTEN = 8,
	LOSS_UNHEARD = 9,
	LOSS_SKIPPED = 10,
	LOSS_UNPROBED = 11,
	LOSS_FELL_BEHIND = 14,
	LOSS_HELD_UP = 15,
	LOSS_STRAY_LINE = 16,
	LOSS_BEFORE_EXPORT = 17,
	LOSS_MOVED_CODE = 18,
	LOSS_UNFOLLOWED = 20,
	LOSS_CAUSE_LIMIT = 32,
};

struct event {
	u64 time; /* Unix time in ns: the run's wall-clock anchor plus monotonic time since */
	u64 value;
	u64 count; /* how many it stands for; 0 means one */
	u16 kind;
	u16 source; /* which of several merged files; each numbers its tasks in its own way */
	u32 flags;
	u32 cpu, pid, tid;
	u32 stack, labels, text; /* IDs in the catalog */
	const u8 *payload; /* counted bytes, or NULL. They last only while it is handed over */
	u64 address, age;
	/*
	 * Another thread that has a part in it, such as a lock's holder, and that one's stack.
	 * Either may be 0. An EVENT_THREAD gives its process and name. Selections ignore it.
	 */
	u32 peer_tid, peer_stack;
};

enum event_trait {
	HAS_THREAD = 1 << 0, /* and labels. It is selected by both */
	/* `stack` is a call stack. Any of its functions selects it, and it may be trimmed. */
	HAS_CALL_STACK = 1 << 1,
	IS_NAMED = 1 << 2,	 /* by the innermost frame of `stack`, which alone selects it */
	IS_THREAD_TIME = 1 << 3, /* `value` is so many ns of its thread's time, in `stack` */
	/* A timer took it. Imported files hold these, and outputs count them as samples. */
	IS_SAMPLE = 1 << 4,
	IS_TRACED = 1 << 5, /* a probe saw it, and outputs list it by itself unless it is a sum */
	IS_SPAN = 1 << 6, /* a traced one that took the `value` ns up to now, and has an outcome */
	/* A span whose stack is a call stack if its flags say how that ends; else only its name. */
	MAY_HAVE_CALLERS = 1 << 7,
	IS_ALWAYS_LISTED = 1 << 8, /* a span that --slower-than does not hide */
	IS_REPEAT = 1 << 9,	   /* of the event before it, with more detail */
	COVERS_COUNT = 1 << 10,	   /* it is spread over the `count` ns up to now */
	IS_OF_PROCESS = 1 << 11,   /* it is selected if any earlier event of its process was */
	/* An object's end repeats the stack and labels of its start, which was `age` ns earlier. */
	STARTS_OBJECT = 1 << 12,
	ENDS_OBJECT = 1 << 13,

	NAMED_SPAN = HAS_THREAD | IS_NAMED | IS_TRACED | IS_SPAN,
};

struct event_type {
	u16 kind;
	const char *key; /* as scripts see it */
	u64 traits;

	/* For one that is spread over the time up to now: how many ns. */
	u64 (*reach)(const struct event *event);
	/* Marks such a one whose end has been clipped off. */
	void (*cut_short)(struct event *event);

	/* For an object's start or end: whether the other of the two is recorded as well. */
	bool (*is_paired)(const struct event *event);
	/* The thread that started the object. */
	u32 (*owner)(const struct event *event);

	const struct feature *feature; /* the core sets it; NULL for its own kinds */
};

/* A code as scripts see it, and as people do. */
struct code_name {
	const char *key;
	const char *meaning;
};

enum loss_trait {
	COUNTS_PROCESSES = 1 << 0, /* not events; a note says what was missed in them */
	IS_LASTING = 1 << 1,	   /* it holds for as long as its process lives */
	IS_OF_PROBES = 1 << 2,	   /* it affects only figures that come from probes */
};

struct loss_type {
	u32 cause;
	struct code_name name; /* its meaning follows a number */
	u64 traits;
	const struct feature *feature; /* the core sets it: the only one whose figures it affects */
};

/* All that a feature puts into a recording. */
struct event_schema {
	/* Each is ended by one without a key. */
	const struct event_type *types;
	const struct loss_type *losses;

	/* How the file's header says that it was recorded: by a flag, or by modes in a field. */
	u32 header_flag;
	bool flag_means_absent;
	u8 modes_field;
	u32 known_modes;
	u32 probed_modes;  /* those that use probes. With a flag, the only mode is 1 */
	u8 settings_field; /* more bits of its own, on which merged files may differ */
};

/* By their numbers. They are filled before main(), and a row that is not in use has no key. */
extern struct event_type event_types[EVENT_KIND_LIMIT];
extern struct loss_type loss_types[LOSS_CAUSE_LIMIT];

const struct code_name *stack_end_name(enum stack_end end);
const char *call_outcome_key(enum call_outcome outcome);
/* The kind that has IS_SAMPLE. */
u16 sample_kind(void);

/* Readers of recordings leave out the kinds that have no type. */
static inline const struct event_type *event_type_of(const struct event *event)
{
	return &event_types[event->kind % EVENT_KIND_LIMIT];
}

/* Whether its type has any of those traits. */
static inline bool event_is(const struct event *event, u32 traits)
{
	return event_type_of(event)->traits & traits;
}

static inline bool event_has_thread(const struct event *event)
{
	return event_is(event, HAS_THREAD);
}

static inline bool event_names_task(const struct event *event)
{
	return event->kind == EVENT_PROCESS || event->kind == EVENT_THREAD;
}

/* Whether it is one traced event, and no sum. */
static inline bool event_is_listed(const struct event *event)
{
	return event_is(event, IS_TRACED) && !(event->flags & CALL_IS_SUM);
}

static inline bool event_is_paired(const struct event *event)
{
	return event_type_of(event)->is_paired && event_type_of(event)->is_paired(event);
}

/* For an event with ENDS_OBJECT: when the object started. */
static inline u64 birth_of(const struct event *end)
{
	return end->time - min_u64(end->age, end->time);
}

static inline enum call_outcome call_outcome_of(const struct event *call)
{
	u32 outcome = call->flags >> CALL_OUTCOME_SHIFT & 7;

	return outcome < CALL_OUTCOME_LIMIT ? outcome : CALL_UNTIMED;
}

static inline bool event_has_duration(const struct event *event)
{
	return event_is(event, IS_SPAN) && call_outcome_of(event) != CALL_UNTIMED;
}

static inline bool call_has_callers(const struct event *call)
{
	return call->flags & SAMPLE_END_MASK;
}

/* Of a traced event: when it began. */
static inline u64 event_start(const struct event *event)
{
	return event->time - (event_is(event, IS_SPAN) ? min_u64(event->value, event->time) : 0);
}

/* Whoever set the payload has made sure that its size is right. */
static inline struct bytes event_payload(const struct event *event)
{
	struct bytes in = bytes_of(event->payload, event->payload ? PTRDIFF_MAX : 0);

	return event->payload ? bytes_counted(&in) : in;
}

/* With the count before it. */
static inline size_t event_payload_size(const struct event *event)
{
	struct bytes payload = event_payload(event);

	return event->payload ? payload.data + payload.size - event->payload : 0;
}

/* How far back it reaches. 0 for an instant, and for a span, which counts at its end. */
static inline u64 event_span(const struct event *event)
{
	const struct event_type *type = event_type_of(event);

	return type->traits & COVERS_COUNT ? event->count : type->reach ? type->reach(event) : 0;
}

/* Leaves the part of it that is before `to` and, if it reaches back, not before `from`. */
bool event_clip(struct event *event, u64 from, u64 to);

static inline u64 sample_count(const struct event *sample)
{
	return sample->count ?: 1;
}

/* Codes that a later version added read as unknown. */
static inline enum stack_end sample_stack_end(const struct event *sample)
{
	u32 end = sample->flags & SAMPLE_END_MASK;

	return end < STACK_END_LIMIT ? end : STACK_END_UNKNOWN;
}

/* It could have been unwound, but profbpf had no room or time for that. */
static inline bool stack_was_dropped(enum stack_end end)
{
	return end == STACK_RING_FULL || end == STACK_FELL_BEHIND || end == STACK_HELD_UP;
}

static inline bool stack_lacks_callers(enum stack_end end)
{
	return end != STACK_END_UNKNOWN && end != STACK_COMPLETE && end != STACK_NO_USER_STACK;
}

static inline enum loss_cause loss_cause_of(const struct event *loss)
{
	return loss->flags < LOSS_CAUSE_LIMIT && loss_types[loss->flags].name.key ? loss->flags
										  : LOSS_UNKNOWN;
}

static inline const struct code_name *loss_cause_name(enum loss_cause cause)
{
	return &loss_types[cause].name;
}

static inline bool loss_lasts(enum loss_cause cause)
{
	return loss_types[cause].traits & IS_LASTING;
}

static inline bool loss_counts_processes(enum loss_cause cause)
{
	return loss_types[cause].traits & COUNTS_PROCESSES;
}
