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

/* Of a file in /proc that holds strings, each with its NUL. */
static bool has_string(u32 pid, const char *file, const char *start, const char *part)
{
	auto_buffer struct buffer storage = {0};
	const char *all = read_text(&storage, "/proc/%u/%s", pid, file);

	for (size_t at = 0; all && at < storage.size; at += strlen(all + at) + 1)
		if (starts_with(all + at, start) && strstr(all + at, part))
			return true;
	return false;
}

bool is_configured_to_move_text(u32 pid)
{
	return has_string(pid, "cmdline", "--use-largepages=", "=on") ||
	       has_string(pid, "cmdline", "--use-largepages=", "=silent") ||
	       has_string(pid, "environ", "NODE_OPTIONS=", "--use-largepages=on") ||
	       has_string(pid, "environ", "NODE_OPTIONS=", "--use-largepages=silent") ||
	       has_string(pid, "environ", "HUGETLB_ELFMAP=R", "") ||
	       has_string(pid, "environ", "LD_PRELOAD=", "liblppreload");
}
