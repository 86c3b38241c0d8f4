#include "features/cpu/idle_watch.h"

#include "collect/task_records.h"

#define ROUNDING (20 * NS_PER_MS) /* two counts, each in hundredths of a second */

void idle_watch_read(struct idle_watch *watch, u64 now, struct buffer *records)
{
	struct idle_record record = {{now}, .span_ns = now - watch->read_at};
	struct map times = {0};

	procfs_idle_times(&times);
	map_for_each(slot, &times) {
		u64 before = map_get(&watch->times, slot->key);

		/* A CPU's count can start again, or leap, when it comes back on line. */
		if (before && slot->value > before)
			record.idle_ns += min_u64(slot->value - before, record.span_ns + ROUNDING);
	}
	if (watch->read_at)
		append_record(records, &record.header, RECORD_IDLE, sizeof(record));
	map_deinit(&watch->times);
	*watch = (struct idle_watch){times, now};
}

void idle_watch_deinit(struct idle_watch *watch)
{
	map_deinit(&watch->times);
}
