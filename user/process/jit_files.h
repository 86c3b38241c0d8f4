/* Finds a process's perf map and jitdump file within its namespaces, and follows them. */
#pragma once

#include "process/address_space.h"
#include "process/jit_map.h"

struct jit_files;

struct jit_files *jit_files_create(u32 pid, struct jit_room *room);
void jit_files_destroy(struct jit_files *files);

/* Reads on as far as that time needs. NULL if neither file names the address. */
struct jit_code *jit_files_find(struct jit_files *files, const struct address_space *space,
				u64 address, u64 time);

/* Whether it has found either. */
bool jit_files_exist(const struct jit_files *files);
/* Why a perf map that is there is not read, or NULL. */
const char *jit_files_refusal(const struct jit_files *files);
