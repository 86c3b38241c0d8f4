#include "collect/sleeper_stack.h"

#include <fcntl.h>

#include "base/io.h"
#include "collect/task_records.h"
#include "os/clock.h"

#define PAGE_IS_PRESENT (1ULL << 63) /* in /proc/PID/pagemap */

struct copying {
	struct record_header header;
	int memory, page_map;
	struct buffer *records;
};

/* Touching a page that is not in memory would bring it in, or wait for the target's own handler. */
static bool read_if_present(const struct copying *copying, u64 address, void *data, size_t size)
{
	u64 entry;

	return address % STACK_PAGE_SIZE + size <= STACK_PAGE_SIZE &&
	       read_all_at(copying->page_map, &entry, sizeof(entry),
			   address / STACK_PAGE_SIZE * sizeof(entry)) &&
	       entry & PAGE_IS_PRESENT && read_all_at(copying->memory, data, size, address);
}

static int send_page(const struct record_header *sample, __u64 address)
{
	const struct copying *copying = container_of(sample, struct copying, header);
	struct stack_page_record page = {*sample, address};

	if (read_if_present(copying, address, page.data, sizeof(page.data)))
		append_record(copying->records, &page.header, RECORD_STACK_PAGE, sizeof(page));
	return 1;
}

static __u64 read_word(const struct record_header *sample, __u64 address)
{
	u64 word;

	return read_if_present(container_of(sample, struct copying, header), address, &word,
			       sizeof(word))
		       ? word
		       : 0;
}

#define STACK_PAGES_FUNCTION static
#include "abi/stack_pages.h"

static int open_of_thread(u32 tid, const char *name)
{
	auto_free char *path = xasprintf("/proc/%u/%s", tid, name);

	return open(path, O_RDONLY | O_CLOEXEC);
}

void append_sleeper_stack(struct sleeper_record *sleeper, struct sample_record *stack,
			  struct buffer *records)
{
	struct handover_record *handover = &sleeper->handover;
	auto_close int memory = open_of_thread(stack->header.tid, "mem");
	auto_close int page_map = open_of_thread(stack->header.tid, "pagemap");

	handover->header.time = stack->header.time = monotonic_now();

	struct copying copying = {stack->header, memory, page_map, records};

	append_record(records, &handover->header, RECORD_HANDOVER, sizeof(*handover));
	send_stacks(&copying.header, &sleeper->bounds, &handover->cursor);
	buffer_append(records, stack, stack->header.size);
}
