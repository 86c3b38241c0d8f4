#include "model/language.h"
#include "model/runtime.h"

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
		[STACK_FELL_BEHIND] = {"fell_behind",
				       "not copied, as profbpf had fallen behind with such copies"},
		[STACK_HELD_UP] = {"held_up",
				   "not taken, as too many threads were preempted in probes"},
		[STACK_TRIMMED] = {"trimmed",
				   "trimmed of outer frames, to stay within --max-memory"},
	};

	for_each_runtime(runtime)
		if (!names[end].key && runtime->language && runtime->language->unread_end == end)
			return &runtime->language->unread_name;
	return &names[end];
}
