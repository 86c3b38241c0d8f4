/* The events of tasks that were read from memory. Recordings store these numbers. */
#pragma once

#include "model/event.h"
#include "model/feature.h"

/*
 * In `count` samples, tasks spent `value` ns together in a logical stack, for the reason `text`.
 * `peer_stack` is two frames: where they were spawned, and their location.
 */
#define EVENT_TASK_TIME 26

#define LOSS_UNREAD_TASKS 21
#define LOSS_UNKNOWN_TASKS 22

enum task_time_flag {
	TASK_HOLDS_THREAD = 1 << 10, /* and so is not parked */
	TASK_IS_BLOCKED = 1 << 11,   /* and its thread with it */
	TASK_GIVES_WAY = 1 << 12,    /* the tasks that it awaits have this time, under its chain */
	TASK_IS_BRANCH = 1 << 13,    /* the same time again, for another thing that it waits for */
	TASK_WAS_UNREAD = 1 << 15,
};

/* In an await chain, it stands before each further branch. */
#define BRANCH_MARK "[also]"

extern const struct feature awaits_feature;
