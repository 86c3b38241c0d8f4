/* To switch to another fiber is to leave calls open, until a switch comes back to them. */
#include "binary/toolchain.h"

static const struct nonlocal_exit switches[] = {
	{"swapcontext", PROBE_SWITCH, {OPERAND_MEMORY, ARGUMENT_2, UCONTEXT_SP}},
	{"setcontext", PROBE_SWITCH, {OPERAND_MEMORY, ARGUMENT_1, UCONTEXT_SP}},
	{"jump_fcontext,ontop_fcontext", PROBE_SWITCH, {OPERAND_REGISTER, ARGUMENT_1}},
	{NULL},
};

const struct toolchain fiber_toolchain = {.exits = switches};
