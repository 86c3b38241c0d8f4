#include "features/waits/sleeper_stack.h"

#include "collect/task_records.h"
#include "os/clock.h"
#include "os/target_memory.h"

/* The readers' own contexts do not lead here. */
static __thread struct {
	struct target_memory memory;
	struct python_memory *python;
	u64 last_python_state;
	struct buffer *records;
} copying;

static bool read_target(const void *reader, void *to, __u32 size, __u64 address)
{
	return target_memory_read(&copying.memory, to, size, address);
}

#define READING_FUNCTION static
#define barrier_var(variable) (void)0
#define python_memory(reader) copying.python
#include "abi/labels/reading.h"
#include "abi/python/reading.h"

static int send_page(const struct record_header *sample, __u64 address)
{
	struct stack_page_record page = {*sample, address};

	if (read_target(NULL, page.data, sizeof(page.data), address))
		append_record(copying.records, &page.header, RECORD_STACK_PAGE, sizeof(page));
	return 1;
}

static __u64 read_word(const struct record_header *sample, __u64 address)
{
	return word_or_zero(NULL, address);
}

#define STACK_PAGES_FUNCTION static
#include "abi/stack_pages.h"

static void append_labels(const struct record_header *event, const struct thread_sources *sources,
			  const struct sleeper_record *sleeper)
{
	struct label_reader reader = {.record = {*event, FIRST_STACK}};
	size_t size = read_labels(&reader, sources, sleeper->bounds.control_block,
				  sleeper->handover.cursor.user_task);

	if (size)
		append_record(copying.records, &reader.record.header, RECORD_WAIT_LABELS, size);
}

static int send_python_code(struct python_reader *reader, const struct record_header *event,
			    __u64 line_table_size)
{
	size_t room = min_u64(line_table_size, MAX_PYTHON_LINE_TABLE);
	auto_free struct python_code_record *record =
		xcalloc(1, sizeof(*record) + align_up(room, 8));

	fill_python_code(reader, event, record, room, room);
	buffer_append(copying.records, record, record->head.header.size);
	return true;
}

/* Its code is described afresh, as the records of a thread that turns out to have run are dropped.
 */
static void add_python_stack(struct sample_record *sample, const struct thread_sources *sources,
			     u64 thread_pointer)
{
	struct python_reader reader = {*(const struct python_source *)sources->runtimes[0].layout,
				       thread_pointer, mix(sources->as_of, sample->header.pid)};

	/* Threads come in the order of their making, and a state begins with a link to the next. */
	reader.likely_state = python_pointer(&reader, copying.last_python_state);
	copying.python = NEW(struct python_memory);
	read_python_stack(&reader, sample);
	copying.last_python_state =
		reader.list.count ? reader.likely_state : copying.last_python_state;
	sample->header.size += sample->runtime_words * sizeof(u64);
	free(copying.python);
}

void append_sleeper_stack(struct sleeper_record *sleeper, const struct sample_record *stack,
			  const struct thread_sources *sources, struct buffer *records)
{
	struct handover_record *handover = &sleeper->handover;
	struct sample_record sample;

	memcpy(&sample, stack, stack->header.size);
	handover->header.time = sample.header.time = monotonic_now();
	copying.records = records;
	target_memory_init(&copying.memory, sample.header.tid);
	if (sources)
		append_labels(&sample.header, sources, sleeper);
	if (sources && sources->runtimes[0].kind == PYTHON_FRAMES)
		add_python_stack(&sample, sources, sleeper->bounds.control_block);
	append_record(records, &handover->header, RECORD_HANDOVER, sizeof(*handover));
	send_stacks(&sample.header, &sleeper->bounds, &handover->cursor);
	buffer_append(records, &sample, sample.header.size);
	target_memory_deinit(&copying.memory);
}
