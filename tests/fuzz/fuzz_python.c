/* A code object's description, in the forms of each version. */
#include "fuzz_target.h"
#include "runtimes/python/code_objects.h"
#include "runtimes/python/objects.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	auto_free struct python_code_record *record = xcalloc(1, sizeof(*record) + size);
	struct bytes in = bytes_of(data, size);
	struct python_codes codes = {0};
	struct catalog catalog;
	struct namer namer = {&catalog};
	u32 position = bytes_u8(&in), frame;

	record->id = 1;
	record->minor = 9 + bytes_u8(&in) % 7;
	record->strings = python_strings_of(record->minor, bytes_u8(&in) % 2);
	record->first_line = (i32)bytes_u32(&in);
	record->line_table_size = in.size;
	if (in.size) {
		memcpy(record->name, in.data, min_u64(in.size, sizeof(record->name)));
		memcpy(record->file, in.data, min_u64(in.size, sizeof(record->file)));
		memcpy(record->line_table, in.data, in.size);
	}
	catalog_init(&catalog);
	python_codes_add(&codes, record, 1);
	tell_reach(python_codes_frame(&codes, &namer, (struct python_file){0},
				      1 << PYTHON_ID_SHIFT | position << PYTHON_POSITION_SHIFT,
				      &frame),
		   "frame");
	python_codes_deinit(&codes);
	namer_deinit(&namer);
	catalog_deinit(&catalog);
	return 0;
}
