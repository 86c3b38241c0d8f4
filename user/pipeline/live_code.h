/* Takes new code into a process's address space. A file's code stays where a copy of it is mapped.
 */
#pragma once

#include "collect/task_records.h"
#include "process/address_space.h"

/* A file's code, over which memory has been mapped that may yet get a copy of it. */
struct displaced_code {
	struct mapping mapping;
	u64 since;
};

typedef VEC(struct displaced_code) displaced_list;

struct live_code {
	struct address_space *space;
	displaced_list *displaced;
	struct binary_set *binaries;
	u32 tid;
	u64 time;
};

void live_code_map(const struct live_code *code, const struct mapping_record *record);
/* Call it now and then while any code is displaced: no record reports when a copy has been filled.
 */
void live_code_look_again(const struct live_code *code);
