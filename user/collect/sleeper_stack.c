#include "collect/sleeper_stack.h"

#include "collect/task_records.h"
#include "os/clock.h"
#include "os/target_memory.h"

static bool read_target(const void *reader, void *to, __u32 size, __u64 address);

#define LABEL_FUNCTION static
#define barrier_var(variable) (void)0
#include "abi/label_reading.h"

struct copying {
	struct label_reader labels; /* first, for read_target() */
	struct record_header header;
	struct target_memory memory;
	struct buffer *records;
};

static bool read_target(const void *reader, void *to, __u32 size, __u64 address)
{
	return target_memory_read(&((const struct copying *)reader)->memory, to, size, address);
}

static int send_page(const struct record_header *sample, __u64 address)
{
	const struct copying *copying = container_of(sample, struct copying, header);
	struct stack_page_record page = {*sample, address};

	if (read_target(copying, page.data, sizeof(page.data), address))
		append_record(copying->records, &page.header, RECORD_STACK_PAGE, sizeof(page));
	return 1;
}

static __u64 read_word(const struct record_header *sample, __u64 address)
{
	return word_or_zero(&container_of(sample, struct copying, header)->labels, address);
}

#define STACK_PAGES_FUNCTION static
#include "abi/stack_pages.h"

static void append_labels(struct copying *copying, const struct label_sources *sources,
			  u64 thread_pointer)
{
	struct label_record *record = &copying->labels.record;
	size_t size = read_labels(&copying->labels, sources, thread_pointer);

	record->header = copying->header;
	record->id = FIRST_STACK;
	if (size)
		append_record(copying->records, &record->header, RECORD_WAIT_LABELS, size);
}

void append_sleeper_stack(struct sleeper_record *sleeper, struct sample_record *stack,
			  const struct label_sources *sources, struct buffer *records)
{
	struct handover_record *handover = &sleeper->handover;

	handover->header.time = stack->header.time = monotonic_now();

	struct copying copying = {.header = stack->header, .records = records};

	target_memory_init(&copying.memory, stack->header.tid);
	if (sources)
		append_labels(&copying, sources, sleeper->bounds.control_block);
	append_record(records, &handover->header, RECORD_HANDOVER, sizeof(*handover));
	send_stacks(&copying.header, &sleeper->bounds, &handover->cursor);
	buffer_append(records, stack, stack->header.size);
	target_memory_deinit(&copying.memory);
}
