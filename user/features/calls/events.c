#include "features/calls/events.h"

static const struct event_type types[] = {
	{EVENT_CALL, "call", NAMED_SPAN | MAY_HAVE_CALLERS},
	{0},
};

static const struct loss_type losses[] = {
	{LOSS_INLINED_CALLS,
	 {"inlined_calls", "processes in which a traced function is also inlined"},
	 COUNTS_PROCESSES | IS_LASTING},
	{LOSS_DERIVED_CALLS,
	 {"derived_calls",
	  "processes whose async calls are derived from await chains, which can miss some"},
	 COUNTS_PROCESSES | IS_LASTING},
	{LOSS_UNSEEN_CALLS,
	 {"unseen_calls", "processes with async calls that profbpf cannot see whole"},
	 COUNTS_PROCESSES | IS_LASTING},
	{0},
};

const struct event_schema calls_events = {types, losses, .header_flag = 1 << 7, .probed_modes = 1,
					  .settings_field = 11};

const char *const counter_names[] = {"time", "ticks", "cpu",	   "memory", "io",
				     "pc",   "event", "statement", NULL};

const struct detail_column detail_columns[] = {
	{"cpu_user", DETAIL_USER_NS, COUNTER_CPU, FORM_DURATION},
	{"cpu_system", DETAIL_SYSTEM_NS, COUNTER_CPU, FORM_DURATION},
	{"cpu_children_user", DETAIL_CHILDREN_USER_NS, COUNTER_CPU, FORM_DURATION},
	{"cpu_children_system", DETAIL_CHILDREN_SYSTEM_NS, COUNTER_CPU, FORM_DURATION},
	{"memory_resident", DETAIL_RESIDENT, COUNTER_MEMORY, FORM_SIZE},
	{"memory_change", DETAIL_RESIDENT_CHANGE, COUNTER_MEMORY, FORM_SIZE},
	{"memory_peak", DETAIL_RESIDENT_PEAK, COUNTER_MEMORY, FORM_SIZE},
	{"memory_swap", DETAIL_SWAP, COUNTER_MEMORY, FORM_SIZE},
	{"memory_heap", DETAIL_HEAP, COUNTER_MEMORY, FORM_SIZE},
	{"io_minor_faults", DETAIL_MINOR_FAULTS, COUNTER_IO},
	{"io_major_faults", DETAIL_MAJOR_FAULTS, COUNTER_IO},
	{"io_bytes_read", DETAIL_BYTES_READ, COUNTER_IO, FORM_SIZE},
	{"io_bytes_written", DETAIL_BYTES_WRITTEN, COUNTER_IO, FORM_SIZE},
	{"io_voluntary_switches", DETAIL_VOLUNTARY_SWITCHES, COUNTER_IO},
	{"io_involuntary_switches", DETAIL_INVOLUNTARY_SWITCHES, COUNTER_IO},
	{"pc_caller", DETAIL_CALLER_PC, COUNTER_PC, FORM_ADDRESS},
	{"pc_callee", DETAIL_CALLEE_PC, COUNTER_PC, FORM_ADDRESS},
	{"caller", DETAIL_CALLER, COUNTER_PC, FORM_TEXT},
	{"event", DETAIL_SEQUENCE, COUNTER_EVENT},
	{"statement", DETAIL_STATEMENT, COUNTER_STATEMENT, FORM_TEXT},
	{0},
};
