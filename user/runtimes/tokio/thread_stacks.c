/* Where threads' stacks are, as far as the kernel tells without stopping them. */
#include <sys/syscall.h>

#include "base/text.h"
#include "os/procfs.h"
#include "runtimes/tokio/reader.h"

#define MAX_STACK_SIZE (2 * MIB)
#define MAX_UNKNOWN_SIZE (256 * KIB) /* where one of its ends is not known */

/* 0 while it runs. The line ends with the stack pointer and the program counter. */
static u64 stack_pointer_of(u32 pid, u32 tid)
{
	auto_buffer struct buffer storage = {0};
	char *line = read_text(&storage, "/proc/%u/task/%u/syscall", pid, tid);
	char *pc = line ? strrchr(line, ' ') : NULL;
	const char *sp = pc ? memrchr(line, ' ', pc - line) : NULL;

	return sp ? strtoull(sp, NULL, 16) : 0;
}

bool is_thread_running(u32 pid, u32 tid)
{
	return !stack_pointer_of(pid, tid);
}

/* glibc keeps a thread's list of robust mutexes, and its thread-locals, at the top of its stack. */
static u64 top_of_stack(u32 pid, u32 tid)
{
	u64 head = 0;
	size_t size;

	if (tid == pid)
		return procfs_stack_start(pid);
	return syscall(SYS_get_robust_list, tid, &head, &size) ? 0 : head;
}

/* The end of the pages that are in memory, in one direction. A guard page never is. */
static u64 end_of_pages(struct page_cache *memory, u64 from, i64 step)
{
	u64 word, at = from & -(u64)CACHED_PAGE_SIZE;

	for (size_t i = 0; i < MAX_UNKNOWN_SIZE / CACHED_PAGE_SIZE &&
			   page_cache_read(memory, &word, sizeof(word), at + step);
	     i++)
		at += step;
	return step > 0 ? at + step : at;
}

void visit_stack(struct task_reading *reading, u32 tid, stack_visitor *visit, void *context)
{
	u64 start = stack_pointer_of(reading->pid, tid), end = top_of_stack(reading->pid, tid);
	u64 words[CACHED_PAGE_SIZE / sizeof(u64)];

	if (!start && !end)
		return;
	if (!start)
		start = end_of_pages(reading->memory, end, -CACHED_PAGE_SIZE);
	else if (end < start || end - start > MAX_STACK_SIZE)
		end = end_of_pages(reading->memory, start, CACHED_PAGE_SIZE);
	for (u64 at = start & -sizeof(u64), size; at < end; at += size) {
		size = min_u64(CACHED_PAGE_SIZE - at % CACHED_PAGE_SIZE, end - at);
		if (page_cache_read(reading->memory, words, size, at))
			visit(reading, context, tid, at, words, size / sizeof(u64));
	}
}
