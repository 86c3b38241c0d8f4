#include "features/waits/sleeper_stack.h"

#include "collect/task_records.h"
#include "os/clock.h"
#include "process/sleeper_reading.h"

static int send_page(const struct record_header *sample, __u64 address)
{
	struct stack_page_record page = {*sample, address};

	if (read_target(NULL, page.data, sizeof(page.data), address))
		append_record(sleeping->records, &page.header, RECORD_STACK_PAGE, sizeof(page));
	return 1;
}

static __u64 read_word(const struct record_header *sample, __u64 address)
{
	__u64 word;

	return read_target(NULL, &word, sizeof(word), address) ? word : 0;
}

#define STACK_PAGES_FUNCTION static
#include "abi/stack_pages.h"

void append_sleeper_stack(struct sleeper_record *sleeper, const struct sample_record *stack,
			  struct thread_sources *sources, struct buffer *records)
{
	struct handover_record *handover = &sleeper->handover;
	struct sample_record sample;
	struct sleeping_thread thread = {.sources = sources, sleeper, &sample, records};

	memcpy(&sample, stack, stack->header.size);
	handover->header.time = sample.header.time = monotonic_now();
	target_memory_init(&thread.memory, sample.header.tid);
	for_each_thread_reader(reader)
		if (sources && reader->read_sleeper)
			reader->read_sleeper(&thread);
	sample.header.size += sample.runtime_words * sizeof(u64);
	sleeping = &thread;
	append_record(records, &handover->header, RECORD_HANDOVER, sizeof(*handover));
	send_stacks(&sample.header, &sleeper->bounds, &handover->cursor);
	buffer_append(records, &sample, sample.header.size);
	target_memory_deinit(&thread.memory);
	sleeping = NULL;
}
