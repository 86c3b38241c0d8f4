/* Starting a thread that the caller cannot do without. */
#pragma once

#include <pthread.h>

#include "base/error.h"

bool start_thread(pthread_t *thread, void *(*run)(void *), void *argument, struct error *error);
