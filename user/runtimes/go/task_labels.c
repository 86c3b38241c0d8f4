/* It runs the code that BPF does for a thread's labels. */
#include "runtimes/go/task_labels.h"

#include "abi/labels.h"

#define READING_FUNCTION static __attribute__((unused))
#define barrier_var(variable) (void)0

/* That code's own context does not lead here. */
static __thread struct page_cache *memory;

static inline bool read_target(const void *reader, void *to, __u32 size, __u64 address)
{
	return page_cache_read(memory, to, size, address);
}

#include "abi/labels/reading.h"

u32 read_goroutine_labels(struct task_reading *reading, u64 set, u32 release)
{
	struct label_reader reader;

	if (!set)
		return 0;
	memory = reading->memory;
	memset(&reader.record, 0, offsetof(struct label_record, data));
	reader.last_set = 0;
	if (release >= FIRST_WITH_LABEL_LIST)
		add_label_array(&reader, set, true);
	else
		add_go_map(&reader, follow(&reader, set, 0));
	return decode_task_labels(reading, &reader.record);
}
