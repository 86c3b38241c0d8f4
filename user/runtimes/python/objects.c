#include "runtimes/python/objects.h"

#include <utf8proc.h>

#include "binary/thread_locals.h"

#define STRING_STATE 32
#define IS_COMPACT 0x20
#define IS_ASCII 0x40

const struct python_layout *python_layout_of(u32 minor)
{
	static const struct python_layout layouts[] = {
		{11, 80, 75, -2, 0, 1, 128, 176, 88, 136, 24, 96, 0, 872},
		{12, 72, 67, -2, 0, 1, 128, 176, 88, 136, 24, 96, 384, 880},
		{13, 72, 67, -3, 0, 1, 104, 144, 96, 120, 24, 112, 16, 880},
		{14, 72, 67, -3, 0, 1, 112, 168, 104, 128, 32, 112, 16, 880},
		{15, 72, 67, 0, 4, 2, 112, 168, 104, 128, 32, 136, 16, 888},
	};
	u32 index = minor - OLDEST_ASYNC_PYTHON;

	return index < ARRAY_SIZE(layouts) ? &layouts[index] : NULL;
}

struct python_strings python_strings_of(u32 minor, bool is_free_threaded)
{
	return (struct python_strings){is_free_threaded ? 16 : 0,
				       is_free_threaded && minor >= 14 ? 6 : 0,
				       minor >= 12 ? 40 : 48, minor >= 12 ? 56 : 72};
}

u64 defined_address(const struct elf_file *file, const char *name)
{
	GElf_Sym symbol;

	return find_symbol(file, name, &symbol) && symbol.st_shndx != SHN_UNDEF ? symbol.st_value
										: 0;
}

u32 python_minor_at(const struct elf_file *file, u64 address)
{
	u32 version = elf_file_uint(file, address, sizeof(u32));

	return version >> 24 == 3 ? version >> 16 & 0xff : 0;
}

u64 python_text_size(struct python_strings strings, struct bytes header)
{
	u64 state = bytes_uint_at(header, STRING_STATE, 1);

	return (state & IS_ASCII ? strings.ascii_text : strings.other_text) +
	       (u32)bytes_uint_at(header, PYTHON_LENGTH, sizeof(u64)) * (state >> 2 & 7);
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
	if (state & IS_ASCII && length && length <= characters.size &&
	    !memchr(characters.data, 0, length))
		return xstrndup((const char *)characters.data, length);
	/* Zeros stand where the rest could not be read. */
	for (u8 utf8[4]; length && bytes_uint_at(characters, 0, width); length--)
		buffer_append(&text, utf8,
			      utf8proc_encode_char((i32)bytes_uint(&characters, width), utf8));
	buffer_text(&text, length ? "…" : "");
	return buffer_string(&text);
}
