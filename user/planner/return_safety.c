#include "planner/return_safety.h"

#include "base/text.h"
#include "planner/function_names.h"

bool may_switch_stacks(const struct binary *binary)
{
	/* OpenSSL, which most servers link, switches only when asked to and never in a handler. */
	if (starts_with(path_basename(binary->source->path), "libcrypto.so"))
		return uses_any(binary, "sigaltstack");
	for_each_toolchain(toolchain)
		for_each_exit(exit, toolchain->exits)
			if (exit->role == PROBE_SWITCH && uses_any(binary, exit->names))
				return true;
	return (binary->toolchain && binary->toolchain->has_task_stacks) ||
	       uses_any(binary, "sigaltstack");
}
