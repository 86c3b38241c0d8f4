/* The user behind sudo, who should own our files and run our commands. */
#pragma once

#include <sys/types.h>

#include "base/common.h"

struct invoker {
	uid_t uid;
	gid_t gid;
};

/* False unless we are root on behalf of another user. */
bool find_invoker(struct invoker *invoker);
