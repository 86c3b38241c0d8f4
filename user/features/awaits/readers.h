/* Which runtimes each process has, and their readers' states. */
#pragma once

#include "features/awaits/awaits.h"
#include "features/labels/labels.h"

/* A file that a reader has recognized. It lasts while any process has it open. */
struct task_file {
	const struct task_reader *reader;
	u64 key;
	size_t holders;
	bool is_refused;
	char *note; /* why it is, or what is missing; or NULL */
	void *state;
};

struct open_reader {
	struct task_reading reading;
	struct task_readers *readers;
	struct task_file *file;
	u64 mapped_at;		   /* an address in that file's code */
	struct map running_stacks; /* by a thread's stack, + 1 */
};

/* The decoder's state for a process. */
struct read_process {
	VEC(struct open_reader) open;
	struct page_cache *memory; /* NULL unless it has a runtime */
	u64 exec_at, mappings;	   /* of the last look at its files */
	bool is_listed;		   /* for the coroutines that are older than the attach */
	struct map awaiters;	   /* by a location's name: the stack that its tasks hang under */
};

/* The decoder's state for the run begins with this. */
struct task_readers {
	struct decoder_state base;
	struct map recognized; /* by a file's key: its reader, or NO_READER */
	struct map files;      /* the same, for those that are open */
	unsigned short random[3];
};

void task_readers_deinit(struct task_readers *readers);
/* For a catalog that has been emptied. */
void task_readers_renew(struct task_readers *readers);
void read_process_deinit(void *state);

/* Its readers are ready for a call. NULL if the process is unknown, or cannot be read yet. */
struct read_process *open_process(struct task_readers *readers, u32 pid);

static inline struct read_process *read_process_in(const struct task_readers *readers,
						   struct live_process *process)
{
	return (void *)((u8 *)process + readers->base.process_offset);
}
