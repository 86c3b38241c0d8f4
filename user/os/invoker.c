#include "os/invoker.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/units.h"

bool find_invoker(struct invoker *invoker)
{
	u64 uid, gid;

	if (geteuid() || !parse_number(getenv("SUDO_UID") ?: "", 1, UINT32_MAX - 1, &uid) ||
	    !parse_number(getenv("SUDO_GID") ?: "", 0, UINT32_MAX - 1, &gid))
		return false;
	*invoker = (struct invoker){uid, gid};
	return true;
}
