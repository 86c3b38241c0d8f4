#include "runtimes/python/objects.h"

#include <utf8proc.h>

#include "binary/thread_locals.h"

#define STRING_STATE 32
#define IS_COMPACT 0x20
#define IS_ASCII 0x40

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
	for (u8 utf8[4]; length && characters.size >= width; length--)
		buffer_append(&text, utf8,
			      utf8proc_encode_char((i32)bytes_uint(&characters, width), utf8));
	buffer_text(&text, length ? "…" : "");
	return buffer_string(&text);
}
