/* A perf map, the records of a jitdump file, and the names in either. */
#include "fuzz_target.h"
#include "process/jit_files.h"

#define BUDGET (64 * KIB)

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct jit_budget budget = {BUDGET};
	struct jit_map map = {&budget};
	struct catalog catalog;
	struct namer namer = {&catalog};

	catalog_init(&catalog);
	read_jit_dump_header(bytes_of(data, size));
	if (jit_map_add_lines(&map, bytes_of(data, size), 1) > size)
		abort();
	for (struct bytes rest = bytes_of(data, size); read_jit_record_head(rest).size;)
		jit_map_add_record(&map, bytes_take(&rest, read_jit_record_head(rest).size));

	struct jit_code *code = ranges_find(&map.codes, 0, UINT64_MAX);

	tell_reach(code, "code");
	if (code)
		jit_frame_of(&namer, code);
	jit_map_clear(&map);
	if (budget.left != BUDGET)
		abort();
	namer_deinit(&namer);
	catalog_deinit(&catalog);
	return 0;
}
