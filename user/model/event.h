/*
 * What happened, after ordering and naming: the same whether it is live or read from a file.
 * The numbers in these enums are stored in recordings, so they never change.
 */
#pragma once

#include "abi/stack_end.h"
#include "base/bytes.h"

enum event_kind {
	/*
	 * `value` ns of CPU time in `stack`, with `labels`; `flags` as below. An imported one may
	 * stand for `count` samples, which took `value` together; that is 0 if its file gives no
	 * times. Unless `age` is 0, its CPU was last sampled about that long before.
	 */
	EVENT_CPU_SAMPLE = 1,
	/*
	 * From here on `pid` is the process first seen at the time `value`, is named `text`, and
	 * runs in the place `labels`.
	 */
	EVENT_PROCESS = 2,
	/* From here on `tid` is named `text`. */
	EVENT_THREAD = 3,
	/* The process `pid` ended a while ago, and will have no more events; see EXIT_OF_COMMAND.
	 */
	EVENT_EXIT = 4,
	/* `value` things were lost; `flags` is an enum loss_cause. Damage spans `count` batches. */
	EVENT_LOSS = 5,
	/* `text` is something that a reader of the results should know. */
	EVENT_NOTE = 6,
	/*
	 * The thread was off the CPU in `stack` for the `value` ns up to now; `flags` as below.
	 * `text` names who ended a block.
	 */
	EVENT_WAIT = 7,
	/* The host's CPUs were idle for `value` ns together, in the `count` ns up to now. */
	EVENT_IDLE = 8,
	/*
	 * A call of the innermost function of `stack`, which took the `value` ns up to now. `flags`
	 * is an enum call_flag, and the payload holds its details.
	 */
	EVENT_CALL = 9,
	EVENT_ZONE = 10, /* the same, and the innermost frame is its name and place in the source */
	EVENT_FRAME = 11,   /* as a zone: the time since the last mark of that name, or a region */
	EVENT_MESSAGE = 12, /* its text is a detail */
	EVENT_PLOT = 13,    /* named as a zone is; `value` holds the bits of a double */
	/* Probes cost the target `value` ns in the `count` ns up to now; see PROBES_WERE_OFF. */
	EVENT_PROBE_COST = 14,
	/* Nothing was kept of the `count` ns up to now; see GAP_IS_REST. */
	EVENT_GAP = 15,
	/*
	 * In these five, the innermost frame of `stack` is a coroutine's location, and `text` its
	 * runtime. This is as a call, and the other frames are the locations of its ancestors.
	 */
	EVENT_RUN = 16,
	EVENT_STALL = 17, /* one of the longest runs again, under the stack that took most of it */
	EVENT_COROUTINE =
		18,	   /* an enum life_event in `flags`; after a finish, `value` is its age */
	EVENT_AWAIT = 19,  /* `count` waits took `value`, at the caller's frame and for `text` */
	EVENT_CENSUS = 20, /* `value` are alive in the process */
	/*
	 * `count` blocks of `value` bytes together, the first at `address`; `flags` as in memory.h.
	 * `text` is their type or their pool.
	 */
	EVENT_ALLOCATION = 21,
	EVENT_FREE = 22,     /* it repeats all that of the block, which was `age` ns old */
	EVENT_HEAP_END = 23, /* the process has exited, with the blocks that it had */
	EVENT_GC = 24,	     /* a collection, or a pause for one, took the `value` ns up to now */
	/* The innermost function of `stack` is timed no more. It is repeated each second. */
	EVENT_TAKEN_OFF = 25,
	EVENT_KIND_LIMIT,
};

/* No event reaches further back. A longer wait comes in parts. */
#define MAX_EVENT_SPAN (2 * NS_PER_SECOND)

#define GAP_IS_REST 1 /* a flag: the windows around it stand for its time too */

/* The flags of an EVENT_EXIT that only tells, at the run's end, what became of its command. */
#define EXIT_OF_COMMAND 1 /* `value` is its status, as a shell gives it */
#define COMMAND_RUNS_ON 2 /* beside that: it has none yet, and `pid` is 0 */

#define MAX_NOTES 100 /* distinct ones that are kept */

enum sample_flag {
	SAMPLE_END_MASK = 0xff,		/* an enum stack_end */
	SAMPLE_UNWOUND_IN_BPF = 1 << 8, /* with no help from user space */
	SAMPLE_LATE = 1 << 9,		/* it arrived after later events had been handed on */
	/* A wait has these too. */
	WAIT_KIND_SHIFT = 10,	/* two bits: an enum wait_kind */
	WAIT_GOES_ON = 1 << 12, /* the thread is still waiting */
	WAIT_IS_SCALED =
		1 << 13, /* it stands for `count` short ones, which took `value` together */
	/* Only of a CPU sample: lately its thread has hardly slept, or the targets fill its CPU. */
	SAMPLE_IS_SATURATED = 1 << 14,
};

/* The low bits are as for a sample. If they are 0, the stack is only the function itself. */
enum call_flag {
	CALL_OUTCOME_SHIFT = 10, /* three bits: an enum call_outcome */
	CALL_IS_SUM = 1 << 13,	 /* of `count` calls too fast to list, with times much alike */
	FRAME_IS_REGION = 1 << 14,
	/* Of an EVENT_PROBE_COST: to keep within --max-overhead, no calls were recorded. */
	PROBES_WERE_OFF = 1 << 0,
	COST_MAY_BE_LOW = 1 << 1, /* the target did too little beside them to be measured */
};

enum call_outcome {
	CALL_RETURNED = 0,
	CALL_UNWOUND = 1,    /* by an exception, a panic or longjmp */
	CALL_UNFINISHED = 2, /* when its thread or the run ended; its time is that so far */
	CALL_UNTIMED = 3,    /* its end was not seen; `value` tells only when it began */
	CALL_CUT = 4,	     /* as unfinished, when the probes were taken out for a while */
	CALL_OUTCOME_LIMIT,
};

#define LIFE_EVENT_SHIFT 10 /* three bits */

enum life_event {
	LIFE_CREATED = 0,
	LIFE_ADOPTED = 1,
	LIFE_STILLBORN = 2,
	LIFE_COMPLETED = 3,
	LIFE_FAILED = 4,
	LIFE_CANCELLED = 5,
	LIFE_EVENT_LIMIT,
};

enum wait_kind {
	WAIT_BLOCKED = 0,
	WAIT_RUN_QUEUE = 1,
	WAIT_THROTTLED = 2, /* ready to run, but its cgroup had used up its quota */
	WAIT_KIND_LIMIT,
};

enum loss_cause {
	LOSS_UNKNOWN = 0,
	LOSS_RING_FULL = 1,
	LOSS_TASK_EVENTS = 2,
	LOSS_UNTRACKED_PROCESS = 3,
	LOSS_DAMAGED_BATCH = 4,
	LOSS_UNTRACKED_THREAD = 5,
	LOSS_UNTRACKED_COROUTINE = 6,
	LOSS_UNTRACKED_BLOCK = 7,
	LOSS_NOT_WRITTEN = 8,
	LOSS_UNHEARD = 9,
	LOSS_SKIPPED = 10,
	/* These three count processes. A note says what in them was out of sight, and why. */
	LOSS_UNPROBED = 11,
	LOSS_UNSEEN_COROUTINES = 12,
	LOSS_UNSEEN_ALLOCATIONS = 13,
	LOSS_FELL_BEHIND = 14,
	LOSS_HELD_UP = 15,
	LOSS_STRAY_LINE = 16,
	LOSS_BEFORE_EXPORT = 17,
	LOSS_MOVED_CODE = 18, /* these two count processes as well */
	LOSS_INLINED_CALLS = 19,
	LOSS_UNFOLLOWED = 20, /* processes or CPUs */
	LOSS_CAUSE_LIMIT,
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
};

/* A code as scripts see it, and as people do. */
struct code_name {
	const char *key;
	const char *meaning;
};

const char *event_kind_key(enum event_kind kind);
const struct code_name *stack_end_name(enum stack_end end);
const struct code_name *loss_cause_name(enum loss_cause cause);
const char *call_outcome_key(enum call_outcome outcome);
/* NULL for one that a later version added. */
const char *life_event_key(enum life_event what);
const struct code_name *wait_kind_name(enum wait_kind kind);

/* Whether it is time of one thread's, in a stack. */
static inline bool event_has_stack(const struct event *event)
{
	return event->kind == EVENT_CPU_SAMPLE || event->kind == EVENT_WAIT;
}

/* Whether a probe saw it. It has a thread and labels too, but is no part of a profile. */
static inline bool event_is_traced(const struct event *event)
{
	return (event->kind >= EVENT_CALL && event->kind <= EVENT_PLOT) ||
	       event->kind == EVENT_RUN || event->kind == EVENT_STALL;
}

/* A traced one that has a beginning and an end. */
static inline bool event_is_span(const struct event *event)
{
	return event_is_traced(event) && event->kind != EVENT_MESSAGE && event->kind != EVENT_PLOT;
}

static inline bool event_is_of_coroutine(const struct event *event)
{
	return event->kind >= EVENT_RUN && event->kind <= EVENT_CENSUS;
}

static inline enum life_event life_event_of(const struct event *event)
{
	return event->flags >> LIFE_EVENT_SHIFT & 7;
}

static inline bool event_is_of_block(const struct event *event)
{
	return event->kind == EVENT_ALLOCATION || event->kind == EVENT_FREE;
}

static inline bool event_is_of_memory(const struct event *event)
{
	return event->kind >= EVENT_ALLOCATION && event->kind <= EVENT_GC;
}

static inline bool event_has_thread(const struct event *event)
{
	return event_has_stack(event) || event_is_traced(event) || event_is_of_coroutine(event) ||
	       event_is_of_memory(event);
}

/* Whether it is one call, zone, frame or mark, and no sum. */
static inline bool event_is_listed(const struct event *event)
{
	return event_is_traced(event) && !(event->flags & CALL_IS_SUM);
}

static inline enum call_outcome call_outcome_of(const struct event *call)
{
	u32 outcome = call->flags >> CALL_OUTCOME_SHIFT & 7;

	return outcome < CALL_OUTCOME_LIMIT ? outcome : CALL_UNTIMED;
}

static inline bool event_has_duration(const struct event *event)
{
	return event_is_span(event) && call_outcome_of(event) != CALL_UNTIMED;
}

static inline bool is_frame_mark(const struct event *event)
{
	return event->kind == EVENT_FRAME && !(event->flags & FRAME_IS_REGION);
}

static inline bool call_has_callers(const struct event *call)
{
	return call->flags & SAMPLE_END_MASK;
}

/* Of a traced event: when it began. */
static inline u64 event_start(const struct event *event)
{
	return event->time - (event_is_span(event) ? min_u64(event->value, event->time) : 0);
}

static inline double plot_value(const struct event *plot)
{
	double value;

	memcpy(&value, &plot->value, sizeof(value));
	return value;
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

/* How far back it reaches. 0 for one that is only a moment, as a call is that of its end. */
static inline u64 event_span(const struct event *event)
{
	if (event->kind == EVENT_IDLE || event->kind == EVENT_GAP)
		return event->count;
	return event->kind == EVENT_WAIT && !(event->flags & WAIT_IS_SCALED) ? event->value : 0;
}

/* Leaves the part of it that is before `to` and, if it has a span, not before `from`. */
bool event_clip(struct event *event, u64 from, u64 to);

static inline enum wait_kind wait_kind_of(const struct event *wait)
{
	return (wait->flags >> WAIT_KIND_SHIFT & 3) % WAIT_KIND_LIMIT;
}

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

/* It holds from then on, for as long as its process lives. The others are of a moment. */
static inline bool loss_lasts(enum loss_cause cause)
{
	return cause == LOSS_UNSEEN_COROUTINES || cause == LOSS_UNSEEN_ALLOCATIONS ||
	       cause == LOSS_MOVED_CODE || cause == LOSS_INLINED_CALLS;
}

static inline bool loss_counts_processes(enum loss_cause cause)
{
	return cause == LOSS_UNTRACKED_PROCESS || cause == LOSS_MOVED_CODE ||
	       cause == LOSS_INLINED_CALLS || cause == LOSS_UNFOLLOWED ||
	       (cause >= LOSS_UNPROBED && cause <= LOSS_UNSEEN_ALLOCATIONS);
}

static inline enum loss_cause loss_cause_of(const struct event *loss)
{
	return loss->flags < LOSS_CAUSE_LIMIT ? loss->flags : LOSS_UNKNOWN;
}
