#include "runtimes/python/objects.h"

#include "base/text.h"
#include "binary/symbols.h"

#define STRING_STATE 32
#define IS_COMPACT 0x20
#define IS_ASCII 0x40

const struct python_layout *python_layout_of(u32 minor)
{
	static const struct python_layout of_11 = {16, 128, 112, 72, 24},
					  of_12 = {72, 128, 112, 68, 24},
					  of_14 = {72, 128, 112, 68, 32};

	return minor >= 14 ? &of_14 : minor >= 12 ? &of_12 : &of_11;
}

struct python_strings python_strings_of(u32 minor, bool is_free_threaded)
{
	return (struct python_strings){is_free_threaded ? 16 : 0,
				       is_free_threaded && minor >= 14 ? 6 : 0,
				       minor >= 12 ? 40 : 48, minor >= 12 ? 56 : 72};
}

u32 python_minor_at(const struct elf_file *file, u64 address)
{
	u32 version = elf_file_uint(file, address, sizeof(u32));

	return version >> 24 == 3 ? version >> 16 & 0xff : 0;
}

u32 python_minor_of(const struct elf_file *file)
{
	u64 address = exported_address(file, "Py_Version");

	return address ? python_minor_at(file, address) : 0;
}

u32 python_minor_by_name(const char *path)
{
	const char *tag = strstr(path_basename(path), ".cpython-3");

	return tag ? min_u64(strtoul(tag + strlen(".cpython-3"), NULL, 10), UINT8_MAX) : 0;
}

static void append_character(struct buffer *out, u32 code)
{
	size_t more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	buffer_uint(out, more ? (0xff80 >> more & 0xff) | code >> 6 * more : code, 1);
	while (more--)
		buffer_uint(out, 0x80 | (code >> 6 * more & 0x3f), 1);
}

char *python_text(struct python_strings strings, struct bytes object)
{
	object = bytes_from(object, strings.header_extra);

	u64 length = bytes_uint_at(object, PYTHON_LENGTH, sizeof(u64)),
	    state = bytes_uint_at(object, STRING_STATE, 2) >> strings.state_shift;
	struct bytes characters =
		bytes_from(object, state & IS_ASCII ? strings.ascii_text : strings.other_text);
	size_t width = state >> 2 & 7;
	struct buffer text = {0};

	if (!(state & IS_COMPACT) || (width != 1 && width != 2 && width != 4))
		return NULL;
	for (; length && characters.size >= width; length--)
		append_character(&text, bytes_uint(&characters, width));
	buffer_text(&text, length ? "…" : "");
	return buffer_string(&text);
}
