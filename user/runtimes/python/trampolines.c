/*
 * With -X perf, CPython calls each function through a copy of one trampoline, which may keep
 * no frame pointer. An arena of them is given an ELF file of our making, and so an unwind table.
 */
#include <elf.h>

#include "binary/idioms.h"
#include "binary/instruction.h"
#include "runtimes/python/unwinder.h"

#define MAX_INSTRUCTIONS 8
#define EXAMINED_SIZE (4 * KIB)

/* It makes a frame, calls an argument and returns. Gives its last instruction, or none. */
static struct instruction find_end(struct bytes code)
{
	size_t calls = 0;

	for (u64 i = 0, at = 0; i < MAX_INSTRUCTIONS; i++) {
		struct instruction instruction = decode_instruction(&code, at);

		if (instruction.flow == FLOW_RETURN && calls == 1)
			return instruction;
		if (instruction.flow > FLOW_CALL || instruction.target)
			break;
		calls += instruction.flow == FLOW_CALL;
		at += instruction.size;
	}
	return (struct instruction){0};
}

static void write_headers(struct buffer *image)
{
	Elf64_Ehdr header = {
		{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
		ET_DYN,
		machine.elf_machine,
		EV_CURRENT,
		.e_phoff = sizeof(Elf64_Ehdr),
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = 1,
	};
	Elf64_Phdr segment = {PT_LOAD,
			      PF_R | PF_X,
			      ARENA_FILE_OFFSET,
			      ARENA_FILE_OFFSET,
			      .p_filesz = TRAMPOLINE_ARENA_SIZE,
			      .p_memsz = TRAMPOLINE_ARENA_SIZE};

	buffer_append(image, &header, sizeof(header));
	buffer_append(image, &segment, sizeof(segment));
	while (image->size < ARENA_FILE_OFFSET)
		buffer_uint(image, 0, 1);
}

const struct mapped_file *find_trampoline_arena(struct file_registry *registry, u32 tid,
						u64 address)
{
	SCOPED(target_memory) memory;
	u8 code[EXAMINED_SIZE];

	target_memory_init(&memory, tid);
	if (!target_memory_read(&memory, code, sizeof(code), address))
		return NULL;

	struct instruction last = find_end(bytes_of(code, sizeof(code)));
	size_t size = last.address + last.size;
	const u8 *second = size ? memmem(code + size, sizeof(code) / 2, code, size) : NULL;
	size_t stride = second ? second - code : 0;

	if (!stride || memcmp(code, second, sizeof(code) - stride) != 0)
		return NULL;

	auto_buffer struct buffer image = {0};

	write_headers(&image);
	/* The zeros between two would decode as code that runs into the second. Returns do not. */
	for (size_t at = 0; at < TRAMPOLINE_ARENA_SIZE; at++) {
		size_t within = at % stride;
		size_t from = within < size ? within : last.address + (within - size) % last.size;

		buffer_uint(&image, code[from], 1);
	}
	return file_registry_add_trampolines(registry, buffer_bytes(&image));
}
