#include "runtimes/python/code_objects.h"

#include "runtimes/python/objects.h"

/* An epoch, and time for the records that are on their way. */
#define GENERATION_TIME ((1ULL << PYTHON_EPOCH_SHIFT) + 10 * NS_PER_SECOND)
#define MAX_GENERATION_SIZE (64 * MIB)
#define SIZE_OF_ENTRY 64

struct described_code {
	u64 absent[PYTHON_PARTS];
	struct python_strings strings;
	u32 minor, flags;
	i32 first_line;
	u8 parts[]; /* each is counted, and the first two are UTF-8 */
};

static void clear(struct python_generation *generation)
{
	interner_deinit(&generation->codes);
	map_deinit(&generation->by_id);
	map_deinit(&generation->frames);
	*generation = (struct python_generation){0};
}

void python_codes_deinit(struct python_codes *codes)
{
	clear(&codes->newer);
	clear(&codes->older);
	map_deinit(&codes->async_frames);
}

void python_codes_restart(struct python_codes *codes)
{
	map_deinit(&codes->newer.frames);
	map_deinit(&codes->older.frames);
	map_deinit(&codes->async_frames);
}

static void append_text(struct buffer *out, struct python_strings strings, struct bytes object)
{
	auto_free char *text = python_text(strings, object);

	buffer_counted(out, text, text ? strlen(text) : 0);
}

void python_codes_add(struct python_codes *codes, const struct python_code_record *record, u64 now)
{
	struct described_code code = {
		{0}, record->strings, record->minor, record->flags, record->first_line};
	struct python_generation *newer = &codes->newer;
	auto_buffer struct buffer whole = {0};

	if (now >= codes->turns_at || newer->size > MAX_GENERATION_SIZE) {
		clear(&codes->older);
		codes->older = *newer;
		*newer = (struct python_generation){0};
		codes->turns_at = now + GENERATION_TIME;
	}
	memcpy(code.absent, record->absent, sizeof(code.absent));
	buffer_append(&whole, &code, sizeof(code));
	append_text(&whole, code.strings,
		    bytes_of(record->name, code.absent[PYTHON_NAME] ? 0 : sizeof(record->name)));
	append_text(&whole, code.strings,
		    bytes_of(record->file, code.absent[PYTHON_FILE] ? 0 : sizeof(record->file)));
	buffer_counted(&whole, record->line_table,
		       code.absent[PYTHON_LINE_TABLE] ? 0 : record->line_table_size);

	size_t known = newer->codes.entries.count;
	u32 index = interner_add(&newer->codes, whole.data, whole.size);

	newer->size += SIZE_OF_ENTRY + (index == known ? whole.size : 0);
	map_put(&newer->by_id, record->id, index + 1);
}

static struct bytes read_absent(struct python_file interpreter, u64 address, u64 size,
				struct buffer *storage)
{
	return interpreter.file
		       ? elf_file_read(interpreter.file, address - interpreter.bias, size, storage)
		       : (struct bytes){0};
}

/* Consumes that part. The caller frees it. */
static char *take_text(const struct described_code *code, enum python_part part,
		       struct bytes *parts, struct python_file interpreter)
{
	auto_buffer struct buffer storage = {0};
	struct bytes text = bytes_counted(parts);

	if (code->absent[part])
		return python_text(code->strings, read_absent(interpreter, code->absent[part],
							      PYTHON_FILE_SIZE, &storage));
	return text.size ? xstrndup((const char *)text.data, text.size) : NULL;
}

static struct bytes take_line_table(const struct described_code *code, struct bytes *parts,
				    struct python_file interpreter, struct buffer *storage)
{
	u64 address = code->absent[PYTHON_LINE_TABLE];

	if (!address)
		return bytes_counted(parts);
	address += code->strings.header_extra;

	u64 size = bytes_uint_at(read_absent(interpreter, address, PYTHON_BYTES, storage),
				 PYTHON_LENGTH, sizeof(u64));

	return read_absent(interpreter, address + PYTHON_BYTES,
			   min_u64(size, MAX_PYTHON_LINE_TABLE), storage);
}

u32 add_python_source(struct namer *namer, const char *name, const char *file, u32 line)
{
	return catalog_add_frame(
		namer->catalog,
		(struct frame){.name = catalog_add_string(namer->catalog, name),
			       .module = namer_module(namer, file ?: "[python]", ""),
			       .file = catalog_add_string(namer->catalog, file),
			       .line = line,
			       .kind = PYTHON_FRAMES});
}

enum { NO_CODE = UINT32_MAX, HIDDEN = UINT32_MAX - 1 };

static u32 add_frame(struct namer *namer, struct interned described, u32 position,
		     struct python_file interpreter)
{
	const struct described_code *code = described.data;
	struct bytes parts = bytes_of(code->parts, described.size - sizeof(*code));
	auto_buffer struct buffer storage = {0};
	auto_free char *name = take_text(code, PYTHON_NAME, &parts, interpreter),
		       *file = take_text(code, PYTHON_FILE, &parts, interpreter);
	struct bytes lines = take_line_table(code, &parts, interpreter, &storage);

	if (!name)
		return NO_CODE;
	/* From 3.13 on, this one checks what a constructor returns. */
	if (!strcmp(name, "__init__") && !strcmp(file ?: "", "__init__"))
		return HIDDEN;
	return add_python_source(namer, name, file,
				 python_line_at(lines, code->minor, code->first_line, position));
}

bool python_codes_frame(struct python_codes *codes, struct namer *namer,
			struct python_file interpreter, u64 frame, u32 *result)
{
	u64 id = frame >> PYTHON_ID_SHIFT;
	u32 position = frame >> PYTHON_POSITION_SHIFT & PYTHON_UNKNOWN_POSITION;
	struct python_generation *home =
		map_get(&codes->newer.by_id, id) ? &codes->newer : &codes->older;
	u32 index = map_get(&home->by_id, id);

	*result = 0;
	if (!index)
		return !id;

	u32 known = map_get(&home->frames, pair_key(index, position));

	if (!known) {
		struct interned described = home->codes.entries.items[index - 1];
		const struct described_code *code = described.data;

		/* Whoever has the file will make more of it. */
		if (!interpreter.file && code->absent[PYTHON_NAME] | code->absent[PYTHON_FILE] |
						 code->absent[PYTHON_LINE_TABLE])
			return false;
		known = add_frame(namer, described, position, interpreter);
		map_put(&home->frames, pair_key(index, position), known);
		home->size += SIZE_OF_ENTRY;
		if (code->flags & PYTHON_IS_ASYNC)
			map_put(&codes->async_frames, known, code->flags);
	}
	*result = known < HIDDEN ? known : 0;
	return known != NO_CODE;
}
