/* Ctrl-Z. Its signal waits, blocked, until the probes are out. */
#pragma once

#include <pthread.h>

#include "base/common.h"

/* Whether the same keystroke has stopped that process. It waits a moment for that. */
bool is_suspended_too(u32 pid);
/* Returns once we run again, or at once if SIGCONT has undone the signal. `lock` may be NULL. */
void let_suspension_act(pthread_mutex_t *lock);
