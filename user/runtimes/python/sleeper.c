/* Copies the Python frames of a thread that is asleep, as BPF does for one that runs. */
#include "process/sleeper_reading.h"
#include "runtimes/python/unwinder.h"

static __thread struct python_memory *remembered;
static __thread u64 last_state; /* of the last thread that had frames */

#define python_memory(reader) remembered
#include "abi/python/reading.h"

static int send_python_code(struct python_code_reader *reader, const struct record_header *event,
			    __u64 line_table_size)
{
	size_t room = min_u64(line_table_size, MAX_PYTHON_LINE_TABLE);
	auto_free struct python_code_record *record =
		xcalloc(1, sizeof(*record) + align_up(room, 8));

	fill_python_code(reader, event, record, room, room);
	buffer_append(sleeping->records, record, record->head.header.size);
	return true;
}

void read_sleeping_python(const struct sleeping_thread *thread)
{
	const struct runtime_source *source = runtime_source_for(thread->sources, PYTHON_FRAMES);

	if (!source || !source->kind)
		return;

	struct python_reader reader = {
		.thread_pointer = thread->sleeper->bounds.control_block,
		.codes.owner = mix(thread->sources->as_of, thread->sample->header.pid)};

	memcpy(&reader.codes.source, source->layout, sizeof(reader.codes.source));
	sleeping = thread;
	/* Threads come in the order of their making, and a state begins with a link to the next. */
	reader.likely_state = python_pointer(&reader, last_state);
	/* Afresh, as the records of a thread that turns out to have run are dropped. */
	remembered = NEW(struct python_memory);
	read_python_stack(&reader, thread->sample);
	last_state = reader.list.count ? reader.likely_state : last_state;
	free(remembered);
}
