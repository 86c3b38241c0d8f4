#include "binary/thread_locals.h"

#include "binary/idioms.h"

static bool find_in_table(const struct elf_file *file, const char *table_name, const char *name,
			  GElf_Sym *symbol)
{
	const struct elf_section *table = elf_file_section(file, table_name);

	if (!table || table->header.sh_link >= file->sections.count)
		return false;

	struct bytes names = elf_section_bytes(&file->sections.items[table->header.sh_link]);
	size_t size = strlen(name) + 1;

	/* Nearly every file ends here. */
	if (!names.size || !memmem(names.data, names.size, name, size))
		return false;
	for (struct bytes in = elf_section_bytes(table); in.size >= sizeof(*symbol);) {
		memcpy(symbol, bytes_take(&in, sizeof(*symbol)).data, sizeof(*symbol));
		if (bytes_start_with(bytes_from(names, symbol->st_name), name, size))
			return true;
	}
	return false;
}

/* A program exports its variables only if it was linked to. */
bool find_symbol(const struct elf_file *file, const char *name, GElf_Sym *symbol)
{
	return file->is_native && (find_in_table(file, ".dynsym", name, symbol) ||
				   (file->is_program && file->tls.p_memsz &&
				    find_in_table(file, ".symtab", name, symbol)));
}

/* TLS_FIXED if the relocation is not for that variable. */
static enum tls_model model_of(const struct relocation *relocation, const char *name,
			       const GElf_Sym *symbol)
{
	u32 type = relocation->type;
	/* If no other file can define it, the linker names only its offset. */
	bool is_by_offset = !relocation->symbol_index && type != machine.relocations.tls_module &&
			    symbol->st_shndx != SHN_UNDEF && relocation->addend == symbol->st_value;

	if (!is_by_offset && strcmp(relocation->symbol, name) != 0)
		return TLS_FIXED;
	return type == machine.relocations.tls_offset	    ? TLS_OFFSET
	       : type == machine.relocations.tls_descriptor ? TLS_DESCRIPTOR
	       : type == machine.relocations.tls_module	    ? TLS_INDEX
							    : TLS_FIXED;
}

bool thread_local_by_symbol(const struct elf_file *file, const char *name, const GElf_Sym *symbol,
			    struct tls_access *found)
{
	bool is_found = false;

	if (GELF_ST_TYPE(symbol->st_info) != STT_TLS)
		return false;
	if (file->is_program && symbol->st_shndx != SHN_UNDEF) {
		*found = (struct tls_access){TLS_FIXED,
					     fixed_thread_offset(&file->tls, symbol->st_value)};
		return is_thread_offset(found->location);
	}
	for_each_relocation(relocation, file) {
		enum tls_model model = model_of(&relocation, name, symbol);

		/* An index works only in the threads that have gone through one. */
		if (model != TLS_FIXED && (!is_found || found->model == TLS_INDEX))
			*found = (struct tls_access){model, relocation.place};
		is_found |= model != TLS_FIXED;
	}
	return is_found;
}
