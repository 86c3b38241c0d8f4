/*
 * A return probe is far cheaper than one on a `ret`, but puts the kernel's trampoline in place of
 * the return address. That kills a target which unwinds through the call, switches stacks within
 * it or returns from it twice; it misleads one that looks at the address; and past 64 at once the
 * kernel drops them. So it is used only where all the code that a call can reach has been seen.
 */
#pragma once

#include "planner/function_body.h"

/* A zeroed one, given a loaded binary, is empty. */
struct return_safety {
	const struct binary *binary;
	struct map verdicts; /* by entry */
};

bool is_safe_to_probe_return(struct return_safety *safety, u64 entry);
/* Whether the address is the PLT entry of a library function that is known to be. */
bool is_harmless_import(const struct binary *binary, u64 address);
void return_safety_deinit(struct return_safety *safety);

/*
 * Whether a signal could take a thread of this program to another stack, in the middle of any
 * function. The kernel would take the pending return probes for stale, and drop them.
 */
bool may_switch_stacks(const struct binary *binary);
