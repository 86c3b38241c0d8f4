/* The events of a dump, which all have its time. Recordings store these numbers. */
#pragma once

#include "model/event.h"
#include "model/feature.h"

/*
 * `count` tasks are in an await chain, for the reason `text`. `peer_stack` is their awaiter's
 * logical stack, and then two frames: where they were spawned, and their location. DETAIL_TEXT is
 * their runtime.
 */
#define EVENT_TASK_STATE 27
#define EVENT_THREAD_STATE 28 /* it is in `stack`, and `text` is its state */

#define LOSS_UNREAD_THREADS 23

extern const struct feature dump_feature;
