/* Starting a thread that the caller cannot do without, and its share of a busy CPU. */
#pragma once

#include <pthread.h>

#include "base/error.h"

bool start_thread(pthread_t *thread, void *(*run)(void *), void *argument, struct error *error);

/*
 * These only make our work come sooner, and take no more from the targets. Without the right to
 * raise a priority they do nothing.
 */

/* For a thread that does a little at a time, and must not be late. */
void raise_thread_priority(void);
/* For the main thread. The threads and the children that it starts inherit this. */
void raise_own_priority(void);
/* To what the user gave. A child that runs the user's code calls this too. */
void restore_own_priority(void);

static inline void release_lock(pthread_mutex_t **lock)
{
	pthread_mutex_unlock(*lock);
}

/* Until the end of the scope. */
#define hold_lock(lock)                                                         \
	__attribute__((cleanup(release_lock), unused)) pthread_mutex_t *held_ = \
		(pthread_mutex_lock(lock), lock)
/* Whether this thread preempts others as it wakes, and does not wait until they sleep. */
void set_prompt_wakes(bool is_prompt);
