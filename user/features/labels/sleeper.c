/* Copies the labels of a thread that is asleep, as BPF does for one that runs. */
#include "abi/waits.h"
#include "collect/task_records.h"
#include "features/labels/reader.h"
#include "process/sleeper_reading.h"

#include "abi/labels/reading.h"

void read_sleeping_labels(const struct sleeping_thread *thread)
{
	const struct sleeper_record *sleeper = thread->sleeper;
	struct label_reader reader = {.record = {thread->sample->header, FIRST_STACK}};

	sleeping = thread;

	size_t size = read_labels(&reader, thread->sources, sleeper->bounds.control_block,
				  sleeper->handover.cursor.user_task);

	if (size)
		append_record(thread->records, &reader.record.header, RECORD_WAIT_LABELS, size);
}
