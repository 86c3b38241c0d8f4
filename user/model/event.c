#include "model/event.h"

const char *event_kind_key(enum event_kind kind)
{
	static const char *const keys[EVENT_KIND_LIMIT] = {
		[EVENT_CPU_SAMPLE] = "cpu_sample",
		[EVENT_PROCESS] = "process",
		[EVENT_THREAD] = "thread",
		[EVENT_EXIT] = "exit",
		[EVENT_LOSS] = "loss",
		[EVENT_NOTE] = "note",
		[EVENT_WAIT] = "wait",
		[EVENT_IDLE] = "idle",
		[EVENT_CALL] = "call",
		[EVENT_ZONE] = "zone",
		[EVENT_FRAME] = "frame",
		[EVENT_MESSAGE] = "message",
		[EVENT_PLOT] = "plot",
		[EVENT_PROBE_COST] = "probe_cost",
		[EVENT_GAP] = "gap",
		[EVENT_RUN] = "coroutine_run",
		[EVENT_STALL] = "stall",
		[EVENT_COROUTINE] = "coroutine",
		[EVENT_AWAIT] = "await",
		[EVENT_CENSUS] = "census",
		[EVENT_ALLOCATION] = "allocation",
		[EVENT_FREE] = "free",
		[EVENT_HEAP_END] = "heap_end",
		[EVENT_GC] = "gc",
		[EVENT_TAKEN_OFF] = "taken_off",
	};

	return keys[kind];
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

const char *life_event_key(enum life_event what)
{
	static const char *const keys[LIFE_EVENT_LIMIT] = {"created",	"adopted", "stillborn",
							   "completed", "failed",  "cancelled"};

	return what < LIFE_EVENT_LIMIT ? keys[what] : NULL;
}

const struct code_name *stack_end_name(enum stack_end end)
{
	static const struct code_name names[STACK_END_LIMIT] = {
		[STACK_END_UNKNOWN] = {"unknown", "the file does not say how far they reach"},
		[STACK_COMPLETE] = {"complete", "reached the thread's first frame"},
		[STACK_TOO_DEEP] = {"too_deep", "cut at the depth limit"},
		[STACK_NO_UNWIND_DATA] = {"no_unwind_data",
					  "reached code with no unwind data or frame pointer"},
		[STACK_UNKNOWN_CODE] = {"unknown_code", "led to an address outside all known code"},
		[STACK_UNREADABLE] = {"unreadable", "needed stack memory that could not be read"},
		[STACK_UNSUPPORTED_RULE] = {"unsupported_rule",
					    "met an unwind rule that could not be evaluated"},
		[STACK_CODE_REPLACED] = {"code_replaced", "taken just as a library was replaced"},
		[STACK_NO_USER_STACK] = {"no_user_stack",
					 "taken in exec, in exit or on the way into the kernel, "
					 "when no user stack can be found"},
		[STACK_32_BIT] = {"32_bit", "taken in a 32-bit program, which is not unwound"},
		[STACK_RING_FULL] = {"ring_full",
				     "the ring buffer had no room for a copy of the stack"},
		[STACK_WOKE_EARLY] = {"woke_early",
				      "of a thread that woke before its first stack could be read"},
		[STACK_FILE_NOT_READ] = {"file_not_read",
					 "reached a file that would have taken too long to read"},
		[STACK_PYTHON_NOT_READ] = {"python_not_read",
					   "has Python frames that could not be read"},
		[STACK_FELL_BEHIND] = {"fell_behind",
				       "not copied, as profbpf had fallen behind with such copies"},
		[STACK_HELD_UP] = {"held_up",
				   "not taken, as too many threads were preempted in probes"},
		[STACK_TRIMMED] = {"trimmed",
				   "trimmed of outer frames, to stay within --max-memory"},
	};

	return &names[end];
}

const struct code_name *loss_cause_name(enum loss_cause cause)
{
	static const struct code_name names[LOSS_CAUSE_LIMIT] = {
		[LOSS_UNKNOWN] = {"unknown",
				  "events, for a reason that this version does not know"},
		[LOSS_RING_FULL] =
			{"ring_full",
			 "events, as the ring buffer was full; try a lower -F, or fewer probes"},
		[LOSS_TASK_EVENTS] = {"task_events",
				      "mapping and thread records; some frames may have no name"},
		[LOSS_UNTRACKED_PROCESS] = {"untracked_process",
					    "child processes, as too many ran at once"},
		[LOSS_DAMAGED_BATCH] = {"damaged_batch", "events in damaged parts of the file"},
		[LOSS_UNTRACKED_COROUTINE] = {"untracked_coroutine",
					      "transitions of coroutines beyond the ten million "
					      "that a process can have"},
		[LOSS_UNTRACKED_BLOCK] = {"untracked_block",
					  "blocks beyond those that can be followed, or moments "
					  "without the allocator's probes"},
		[LOSS_NOT_WRITTEN] = {"not_written",
				      "events that the daemon could not write to disk"},
		[LOSS_UNHEARD] = {"unheard",
				  "hits of probes, while profbpf was stopped or got no CPU"},
		[LOSS_SKIPPED] = {"skipped", "execs and exits on the host that the kernel did not "
					     "show; some may be a target's"},
		[LOSS_UNPROBED] = {"unprobed", "processes that ran code which had no probes yet"},
		[LOSS_FELL_BEHIND] = {"fell_behind",
				      "events, as profbpf fell too far behind; try a lower -F, "
				      "fewer probes or a higher --max-memory"},
		[LOSS_UNFOLLOWED] = {"unfollowed",
				     "processes or CPUs that were not followed in full for a time"},
		[LOSS_HELD_UP] = {"held_up", "events, as threads were preempted in probes"},
		[LOSS_UNSEEN_COROUTINES] = {"unseen_coroutines",
					    "processes with coroutines that profbpf cannot see"},
		[LOSS_UNSEEN_ALLOCATIONS] = {"unseen_allocations",
					     "processes with allocations that profbpf cannot see"},
		[LOSS_STRAY_LINE] = {"stray_line", "lines of a folded file that have no count"},
		[LOSS_MOVED_CODE] = {"moved_code",
				     "processes that have moved code out of the probes' reach"},
		[LOSS_INLINED_CALLS] = {"inlined_calls",
					"processes in which a traced function is also inlined"},
		[LOSS_BEFORE_EXPORT] = {"before_export",
					"events or more, in the run that this pprof file is of"},
		[LOSS_UNTRACKED_THREAD] = {"untracked_thread",
					   "waits, as there was no room to follow their threads"},
	};

	return &names[cause];
}

const struct code_name *wait_kind_name(enum wait_kind kind)
{
	static const struct code_name names[WAIT_KIND_LIMIT] = {
		[WAIT_BLOCKED] = {"blocked", "[blocked]"},
		[WAIT_RUN_QUEUE] = {"runqueue", "[run queue]"},
		[WAIT_THROTTLED] = {"throttled", "[throttled]"},
	};

	return &names[kind];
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
	if (event->kind != EVENT_WAIT) {
		event->count = end - start;
	} else if (end < event->time) {
		event->flags |= WAIT_GOES_ON;
		event->text = 0;
	}
	event->time = end;
	return true;
}
