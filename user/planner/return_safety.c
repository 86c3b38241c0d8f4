#include "planner/return_safety.h"

#include "base/text.h"
#include "planner/function_names.h"

bool may_switch_stacks(const struct binary *binary)
{
	/* OpenSSL, which most servers link, switches only when asked to and never in a handler. */
	if (starts_with(path_basename(binary->source->path), "libcrypto.so"))
		return uses_any(binary, "sigaltstack");
	return is_built_by_go(binary) ||
	       uses_any(binary, "sigaltstack,swapcontext,setcontext,jump_fcontext");
}
