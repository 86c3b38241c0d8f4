/* The keys such as @pid, by which samples are selected and grouped as if by labels. */
#pragma once

#include "base/units.h"
#include "model/place.h"
#include "model/tasks.h"

enum task_key {
	KEY_PID,
	KEY_COMM,
	KEY_THREAD,
	KEY_TID,
	KEY_PLACE, /* and on, one for each enum place_key */
	TASK_KEY_LIMIT = KEY_PLACE + PLACE_KEY_LIMIT,
};

#define TASK_KEYS_IN_WORDS                                                                   \
	"@pid, @comm, @thread, @tid, @container, @container_id, @pod, @namespace, @unit or " \
	"@cgroup"

/* Ended by NULL. */
extern const char *const task_key_names[];

/* TASK_KEY_LIMIT for any other, which is a label of the program's. */
enum task_key task_key_named(const char *name);
/* "" if it is unknown. A number is written to `storage`. */
const char *task_key_value(const struct tasks *tasks, const struct catalog *catalog, u32 thread,
			   enum task_key key, struct label *storage);
