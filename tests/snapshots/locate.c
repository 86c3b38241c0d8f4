#include "locate.h"

#include <fcntl.h>

#include "binary/symbols.h"
#include "runtimes/go/pclntab.h"

struct search {
	const char *name;
	u64 found;
};

static u64 address_in_file(const struct elf_file *file, const char *name)
{
	struct function_table *go = go_table_create(file);
	u64 address = go ? go_table_find(go, name).start : 0;
	struct symbols symbols = {0};

	/* Sorting would drop the aliases. */
	symbols_add_file(&symbols, file);
	vec_for_each(symbol, &symbols.sorted)
		if (!address && !symbol->is_indirect && !strcmp(symbol->name, name))
			address = symbol->address;
	symbols_deinit(&symbols);
	free(go);
	return address;
}

static void search_mapping(void *context, u32 tid, const struct code_mapping *mapping)
{
	struct search *search = context;

	if (search->found || !mapping->inode)
		return;

	struct elf_file *file = elf_file_create(open(mapping->path, O_RDONLY | O_CLOEXEC), NULL);
	u64 address = file ? address_in_file(file, search->name) : 0, offset;

	if (address && elf_file_offset_of(file, address, &offset) &&
	    offset - mapping->offset < mapping->end - mapping->start)
		search->found = mapping->start + offset - mapping->offset;
	elf_file_destroy(file);
}

u64 locate_function(u32 tid, const char *name)
{
	struct search search = {name};

	procfs_mappings(tid, CODE_MAPPINGS, search_mapping, &search);
	return search.found;
}

static void widen_to_mapping(void *context, u32 tid, const struct code_mapping *mapping)
{
	struct address_range *range = context;

	if (range->start >= mapping->start && range->start < mapping->end)
		*range = (struct address_range){mapping->start, mapping->end};
}

struct address_range locate_mapping(u32 tid, u64 address)
{
	struct address_range range = {address, address};

	procfs_mappings(tid, CODE_MAPPINGS, widen_to_mapping, &range);
	return range;
}
