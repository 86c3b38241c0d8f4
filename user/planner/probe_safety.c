#include "planner/probe_safety.h"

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

bool may_move_own_text(const struct binary *binary)
{
	return binary->elf->is_program && uses_any(binary, "mremap,memfd_create") &&
	       (function_with_alias(binary, "etext") || function_with_alias(binary, "_etext") ||
		function_with_alias(binary, "__etext"));
}

bool is_configured_to_move_text(u32 pid)
{
	return procfs_has_string(pid, "cmdline", "--use-largepages=", "=on") ||
	       procfs_has_string(pid, "cmdline", "--use-largepages=", "=silent") ||
	       procfs_has_string(pid, "environ", "NODE_OPTIONS=", "--use-largepages=on") ||
	       procfs_has_string(pid, "environ", "NODE_OPTIONS=", "--use-largepages=silent") ||
	       procfs_has_string(pid, "environ", "HUGETLB_ELFMAP=R", "") ||
	       procfs_has_string(pid, "environ", "LD_PRELOAD=", "liblppreload");
}
