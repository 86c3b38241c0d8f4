/* The parts of the unwinder, each in a file of its own. */
#pragma once

#include "process/unwinder.h"

#define TRAMPOLINE_ARENA_SIZE (64 * KIB)

extern const struct unwinder python_unwinder;
extern const struct thread_reader python_thread_reader;

/* Those that BPF has described. NULL if there are none yet. */
struct python_codes *unwound_python_codes(const struct namer *namer);
void read_sleeping_python(const struct sleeping_thread *thread);
const struct mapped_file *find_trampoline_arena(struct file_registry *registry, u32 tid,
						u64 address);
