#include "binary/thread_locals.h"

#include "binary/instruction.h"

#define MAX_CODE_SEARCHED 48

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
	return file->is_x86_64 && (find_in_table(file, ".dynsym", name, symbol) ||
				   (file->is_program && file->tls.p_memsz &&
				    find_in_table(file, ".symtab", name, symbol)));
}

struct relocation_search {
	const char *name;
	const GElf_Sym *symbol;
	struct thread_local *found;
	bool is_found;
};

static void consider_relocation(void *context, const GElf_Rela *relocation, const char *name)
{
	struct relocation_search *search = context;
	u32 type = GELF_R_TYPE(relocation->r_info);
	/* If no other file can define it, the linker names only its offset. */
	bool is_by_offset = !GELF_R_SYM(relocation->r_info) && type != R_X86_64_DTPMOD64 &&
			    search->symbol->st_shndx != SHN_UNDEF &&
			    (u64)relocation->r_addend == search->symbol->st_value;
	enum tls_model model = type == R_X86_64_TPOFF64	   ? TLS_OFFSET
			       : type == R_X86_64_TLSDESC  ? TLS_DESCRIPTOR
			       : type == R_X86_64_DTPMOD64 ? TLS_INDEX
							   : TLS_FIXED;

	if (model == TLS_FIXED || (!is_by_offset && strcmp(name, search->name) != 0))
		return;
	/* An index works only in the threads that have gone through one. */
	if (!search->is_found || search->found->model == TLS_INDEX)
		*search->found = (struct thread_local){model, relocation->r_offset};
	search->is_found = true;
}

bool thread_local_by_symbol(const struct elf_file *file, const char *name, const GElf_Sym *symbol,
			    struct thread_local *found)
{
	struct relocation_search search = {name, symbol, found};
	const GElf_Phdr *tls = &file->tls;

	if (GELF_ST_TYPE(symbol->st_info) != STT_TLS)
		return false;
	/* A program's variables end just below the thread pointer. */
	if (file->is_program && symbol->st_shndx != SHN_UNDEF) {
		u64 padding = -(tls->p_vaddr + tls->p_memsz) & (max_u64(tls->p_align, 1) - 1);

		*found =
			(struct thread_local){TLS_FIXED, symbol->st_value - tls->p_memsz - padding};
		return (i64)found->location < 0;
	}
	elf_file_relocations(file, consider_relocation, &search);
	return search.is_found;
}

/* Each of these instructions ends in a 32-bit number. */
static bool classify(struct bytes code, u64 end, struct thread_local *found)
{
	struct bytes last = bytes_from(code, code.size - sizeof(u32));
	i64 number = bytes_int(&last, sizeof(u32));
	bool is_wide = code.size == 7 && (code.data[0] & 0xf8) == 0x48;
	u8 operation = is_wide ? code.data[1] : 0, operand = is_wide ? code.data[2] : 0;

	if (code.size == 8 && bytes_start_with(code, "\x66\x48\x8d\x3d", 4)) /* lea N(%rip), %rdi */
		*found = (struct thread_local){TLS_INDEX, end + number};
	else if ((operation == 0x8b || operation == 0x03) && (operand & 0xc7) == 0x05)
		*found = (struct thread_local){TLS_OFFSET, end + number};   /* mov or add N(%rip) */
	else if (number < 0 && ((code.size == 9 && code.data[0] == 0x64) || /* mov %fs:N */
				operation == 0xc7 || operation == 0x81 ||   /* mov or add $N */
				(operation == 0x8d && operand >> 6 == 2)))  /* lea N(%reg) */
		*found = (struct thread_local){TLS_FIXED, number};
	else
		return false;
	return true;
}

bool thread_local_by_code(const struct elf_file *file, u64 address, struct thread_local *found)
{
	auto_buffer struct buffer storage = {0};

	for (struct bytes rest = elf_file_read(file, address, MAX_CODE_SEARCHED, &storage);
	     rest.size;) {
		struct bytes code = rest;
		struct instruction instruction = decode_instruction(&rest, address);

		address += code.size = instruction.size;
		if (code.size > sizeof(u32) && classify(code, address, found))
			return true;
		if (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_PADDING)
			break;
	}
	return false;
}
