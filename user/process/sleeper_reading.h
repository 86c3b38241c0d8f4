/* What the reading code under include/abi/ needs in user space. Include it before that code. */
#pragma once

#include "process/thread_reader.h"

#define READING_FUNCTION static
#define barrier_var(variable) (void)0

/* The includer sets it, as that code's own contexts do not lead here. */
static __thread const struct sleeping_thread *sleeping;

static inline bool read_target(const void *reader, void *to, __u32 size, __u64 address)
{
	return target_memory_read(&sleeping->memory, to, size, address);
}
