#include "process/jit_map.h"

#include "base/alloc.h"

#define ENTRY_OVERHEAD 64 /* the tree's node, and the allocator's */
#define MAX_LINE (16 * KIB)

#define DUMP_MAGIC 0x4a695444
#define DUMP_HAS_CYCLES 1
#define RECORD_HEAD_SIZE 16

enum { RECORD_CODE_LOAD, RECORD_CODE_MOVE };

static size_t size_of_code(size_t name_size)
{
	return sizeof(struct jit_code) + name_size + ENTRY_OVERHEAD;
}

void jit_map_clear(struct jit_map *map)
{
	ranges_deinit(&map->codes);
	map->budget->left += map->size;
	*map = (struct jit_map){map->budget};
}

struct jit_code *jit_map_find(const struct jit_map *map, u64 address, u64 time)
{
	struct jit_code *code = address + 1 ? ranges_find(&map->codes, address, address + 1) : NULL;

	return code && time >= code->certain_from ? code : NULL;
}

static void remove_code(struct jit_map *map, struct jit_code *code)
{
	size_t size = size_of_code(strlen(code->name));

	map->size -= size;
	map->budget->left += size;
	ranges_remove(&map->codes, &code->range);
}

static void add_code(struct jit_map *map, u64 start, u64 size, struct bytes name, u64 time)
{
	name.size =
		name.size ? strnlen((const char *)name.data, min_u64(name.size, MAX_JIT_NAME)) : 0;
	if (start + size <= start || !name.size)
		return;

	struct jit_code *code = xcalloc(1, sizeof(*code) + name.size + 1);

	code->range = (struct range){start, start + size};
	memcpy(code->name, name.data, name.size);
	for (struct jit_code *old; (old = ranges_find(&map->codes, start, start + size));) {
		code->certain_from =
			max_u64(code->certain_from,
				strcmp(old->name, code->name) ? time : old->certain_from);
		remove_code(map, old);
	}
	if (size_of_code(name.size) > map->budget->left) {
		map->budget->has_run_out = true;
		free(code);
		return;
	}
	map->size += size_of_code(name.size);
	map->budget->left -= size_of_code(name.size);
	ranges_add(&map->codes, &code->range);
}

static void skip_blanks(struct bytes *line)
{
	while (line->size && (*line->data == ' ' || *line->data == '\t'))
		bytes_u8(line);
}

/* It fails the line unless a blank follows. */
static u64 take_hex(struct bytes *line)
{
	static const char digits[] = "0123456789abcdef";
	u64 value = 0;

	skip_blanks(line);
	if (bytes_start_with(*line, "0x", 2) || bytes_start_with(*line, "0X", 2))
		bytes_take(line, 2);
	for (u8 next; (next = bytes_u8(line)) != ' ' && next != '\t' && !line->failed;) {
		const char *digit = next >= '0' ? strchr(digits, next | 0x20) : NULL;

		if (!digit || value >> 60)
			bytes_fail(line);
		else
			value = value << 4 | (digit - digits);
	}
	return value;
}

size_t jit_map_add_lines(struct jit_map *map, struct bytes text, u64 time)
{
	size_t whole = text.size;

	for (const u8 *end; text.size && (end = memchr(text.data, '\n', text.size));) {
		struct bytes line = bytes_take(&text, end - text.data);
		u64 start = take_hex(&line), size = take_hex(&line);

		bytes_u8(&text);
		skip_blanks(&line);
		line.size -= line.size && line.data[line.size - 1] == '\r';
		add_code(map, start, size, line, time);
	}
	/* The rest is still being written, unless it is no line at all. */
	return text.size > MAX_LINE ? whole : whole - text.size;
}

struct jit_dump_header read_jit_dump_header(struct bytes start)
{
	u32 magic = bytes_u32(&start), version = bytes_u32(&start), size = bytes_u32(&start);

	bytes_take(&start, 20); /* the machine, padding, the process and the time */

	u64 flags = bytes_u64(&start);
	bool is_known = !start.failed && magic == DUMP_MAGIC && version <= 2 &&
			size >= JIT_DUMP_HEADER_SIZE;

	return (struct jit_dump_header){is_known ? size : 0, !(flags & DUMP_HAS_CYCLES)};
}

struct jit_record_head read_jit_record_head(struct bytes start)
{
	u32 size = bytes_uint_at(start, 4, sizeof(u32));

	return (struct jit_record_head){size >= RECORD_HEAD_SIZE ? size : 0,
					bytes_uint_at(start, 8, sizeof(u64))};
}

static void move_code(struct jit_map *map, u64 from, u64 to, u64 size)
{
	struct jit_code *code = jit_map_find(map, from, UINT64_MAX);
	auto_free char *name = code ? xstrdup(code->name) : NULL;

	if (!code)
		return;
	remove_code(map, code);
	add_code(map, to, size, bytes_of(name, strlen(name)), 0);
}

void jit_map_add_record(struct jit_map *map, struct bytes start)
{
	u32 kind = bytes_u32(&start);

	/* The rest of the head, the process, the thread, and an address that comes again. */
	bytes_take(&start, RECORD_HEAD_SIZE - 4 + 16);

	u64 first = bytes_u64(&start), second = bytes_u64(&start), third = bytes_u64(&start);

	if (kind == RECORD_CODE_LOAD && !start.failed)
		add_code(map, first, second, start, 0);
	else if (kind == RECORD_CODE_MOVE && !start.failed)
		move_code(map, first, second, third);
}
