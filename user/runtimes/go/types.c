/* The names of Go's types, from the descriptions that the runtime keeps. */
#include "runtimes/go/pclntab.h"

#define TYPE_FLAGS 20
#define TYPE_NAME 40
#define TYPE_RECORD_SIZE 48
#define HAS_EXTRA_STAR 2 /* it shares the name of a pointer to it */
#define NAME_HEAD_SIZE 4
#define MAX_NAME_SIZE 1024

char *go_type_name(const struct function_table *table, u64 address)
{
	const struct elf_file *file = table->file;
	auto_buffer struct buffer storage = {0};
	struct bytes type = elf_file_read(file, address, TYPE_RECORD_SIZE, &storage);

	if (type.size != TYPE_RECORD_SIZE)
		return NULL;

	u64 name = table->types + bytes_uint_at(type, TYPE_NAME, sizeof(u32));
	bool has_star = bytes_uint_at(type, TYPE_FLAGS, 1) & HAS_EXTRA_STAR;
	struct bytes head = bytes_from(elf_file_read(file, name, NAME_HEAD_SIZE, &storage), 1);
	u64 size = min_u64(bytes_varint(&head), MAX_NAME_SIZE);
	struct bytes text = elf_file_read(file, name + NAME_HEAD_SIZE - head.size, size, &storage);

	if (head.failed || text.size != size || size <= has_star)
		return NULL;
	return xasprintf("%.*s", (int)(size - has_star), (const char *)text.data + has_star);
}
