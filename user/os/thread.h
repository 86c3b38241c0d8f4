/* Starting a thread that the caller cannot do without, and its share of a busy CPU. */
#pragma once

#include <pthread.h>

#include "base/error.h"

bool start_thread(pthread_t *thread, void *(*run)(void *), void *argument, struct error *error);

/* The calling thread has little to do, but must do it at once while the targets fill every CPU. */
void raise_thread_priority(void);
/* Less so, and not for what it starts. Returns the niceness that it had. */
int raise_own_priority(void);
void restore_own_priority(int niceness);
