#include "binary/idioms.h"

#include <ctype.h>
#include <errno.h>

#define NOP 0x90
#define CALL_OPCODE 0xe8
#define SHORT_JUMP_OPCODE 0xeb
#define SHORT_REACH 130
#define MAX_STUB_SIZE 16
#define INDIRECT_JUMP_SIZE 6 /* jmp *N(%rip) */
#define MAX_CODE_SEARCHED 48

const struct machine_facts machine = {
	EM_X86_64,
	{R_X86_64_RELATIVE, R_X86_64_IRELATIVE, R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT,
	 R_X86_64_TPOFF64, R_X86_64_TLSDESC, R_X86_64_DTPMOD64},
	1,
	{NOP, 1},
	.sets_frame_pointer = 0xe5894855,
	.c_parameters = {{REGISTER_DI, REGISTER_SI, REGISTER_DX, REGISTER_CX, REGISTER_R8,
			  REGISTER_R9},
			 6,
			 8},
	.c_results = {{REGISTER_AX, REGISTER_DX}, 2, 2},
	.register_names = {"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9",
			   "r10", "r11"},
	.may_probe_returns = true,
	.follows_all_runtimes = true,
};

/* Linkers differ in what surrounds the jump, so look for it anywhere in the entry. */
static u64 slot_of(struct bytes entry, u64 address)
{
	for (; entry.size >= INDIRECT_JUMP_SIZE; bytes_take(&entry, 1), address++) {
		struct bytes operand = bytes_from(entry, 2);

		if (bytes_start_with(entry, "\xff\x25", 2))
			return address + INDIRECT_JUMP_SIZE + bytes_int(&operand, 4);
	}
	return 0;
}

void visit_stubs(struct bytes code, u64 address, stub_visitor *visit, void *context)
{
	/* An entry that is only the jump takes 8 bytes. The header does not always say so. */
	bool is_short = bytes_start_with(code, "\xff\x25", 2) &&
			bytes_uint_at(code, INDIRECT_JUMP_SIZE, 1) != 0x68; /* push */

	for (u32 size = is_short ? 8 : MAX_STUB_SIZE; code.size >= size; address += size)
		visit(context, (struct address_range){address, address + size},
		      slot_of(bytes_take(&code, size), address));
}

/* Any four bytes may be an address, or a distance to one. */
void visit_references(struct bytes code, u64 address, const u8 *filter, reference_visitor *visit,
		      void *context)
{
	for (size_t at = 1; at + sizeof(i32) <= code.size; at++) {
		u64 next = address + at + sizeof(i32);
		bool is_call = code.data[at - 1] == CALL_OPCODE;
		i32 number;

		memcpy(&number, code.data + at, sizeof(number));
		if (passes_filter(filter, (u32)number))
			visit(context, (u32)number, next, false);
		if (passes_filter(filter, next + number) && (is_call || number))
			visit(context, next + number, next, is_call);
	}
}

bool may_have_short_jump(const struct elf_file *file, u64 address)
{
	auto_buffer struct buffer storage = {0};
	u64 start = address - min_u64(address, SHORT_REACH);
	struct bytes code = elf_file_read(file, start, 2 * SHORT_REACH, &storage);

	for (size_t at = 0; at + 2 <= code.size; at++)
		if (code.data[at] == SHORT_JUMP_OPCODE &&
		    start + at + 2 + (int8_t)code.data[at + 1] == address)
			return true;
	return false;
}

/* By any of its names but those of a high byte. REGISTER_COUNT if it is none. */
static enum machine_register register_named(const char *name, size_t size)
{
	static const char *const names[REGISTER_R8][4] = {
		{"rax", "eax", "ax", "al"},  {"rdx", "edx", "dx", "dl"},
		{"rcx", "ecx", "cx", "cl"},  {"rbx", "ebx", "bx", "bl"},
		{"rsi", "esi", "si", "sil"}, {"rdi", "edi", "di", "dil"},
		{"rbp", "ebp", "bp", "bpl"}, {"rsp", "esp", "sp", "spl"},
	};
	char *end;

	for (enum machine_register number = 0; number < REGISTER_R8; number++)
		for (size_t i = 0; i < ARRAY_SIZE(*names); i++)
			if (size == strlen(names[number][i]) &&
			    !memcmp(name, names[number][i], size))
				return number;
	if (size < 2 || *name != 'r' || !isdigit((u8)name[1]))
		return REGISTER_COUNT;

	unsigned long number = strtoul(name + 1, &end, 10);
	bool is_whole = end == name + size || (end + 1 == name + size && strchr("dwb", *end));

	return is_whole && number >= REGISTER_R8 && number <= REGISTER_R15 ? number
									   : REGISTER_COUNT;
}

/* Intel's syntax has no % and no $. */
struct operand parse_assembler_operand(const char *text)
{
	char *end;

	text += *text == '%' || *text == '$';
	errno = 0;

	long number = strtol(text, &end, 0);
	size_t rest = strlen(end);
	bool is_memory = rest > 3 && end[0] == '(' && end[1] == '%' && end[rest - 1] == ')';
	enum machine_register base =
		is_memory ? register_named(end + 2, rest - 3) : register_named(text, strlen(text));

	if (errno || number != (i32)number)
		return (struct operand){OPERAND_NONE};
	if (end != text && !rest)
		return (struct operand){OPERAND_CONSTANT, .offset = (i32)number};
	if (base == REGISTER_COUNT)
		return (struct operand){OPERAND_NONE};
	return (struct operand){is_memory ? OPERAND_MEMORY : OPERAND_REGISTER, base, (i32)number};
}

/* A program's variables end just below the thread pointer. */
u64 fixed_thread_offset(const GElf_Phdr *tls, u64 in_segment)
{
	return in_segment - tls->p_memsz -
	       (-(tls->p_vaddr + tls->p_memsz) & (max_u64(tls->p_align, 1) - 1));
}

/* Each of these instructions ends in a 32-bit number. */
static bool classify(struct bytes code, u64 end, struct tls_access *found)
{
	struct bytes last = bytes_from(code, code.size - sizeof(u32));
	i64 number = bytes_int(&last, sizeof(u32));
	bool is_wide = code.size == 7 && (code.data[0] & 0xf8) == 0x48;
	u8 operation = is_wide ? code.data[1] : 0, operand = is_wide ? code.data[2] : 0;

	if (code.size == 8 && bytes_start_with(code, "\x66\x48\x8d\x3d", 4)) /* lea N(%rip), %rdi */
		*found = (struct tls_access){TLS_INDEX, end + number};
	else if ((operation == 0x8b || operation == 0x03) && (operand & 0xc7) == 0x05)
		*found = (struct tls_access){TLS_OFFSET, end + number};	    /* mov or add N(%rip) */
	else if (number < 0 && ((code.size == 9 && code.data[0] == 0x64) || /* mov %fs:N */
				operation == 0xc7 || operation == 0x81 ||   /* mov or add $N */
				(operation == 0x8d && operand >> 6 == 2)))  /* lea N(%reg) */
		*found = (struct tls_access){TLS_FIXED, number};
	else
		return false;
	return true;
}

bool thread_local_by_code(const struct elf_file *file, u64 address, struct tls_access *found)
{
	auto_buffer struct buffer storage = {0};

	for (struct bytes rest = elf_file_read(file, address, MAX_CODE_SEARCHED, &storage);
	     rest.size;) {
		struct bytes code = rest;
		struct instruction insn = decode_instruction(&rest, address);

		address += code.size = insn.size;
		if (code.size > sizeof(u32) && classify(code, address, found))
			return true;
		if (insn.flow != FLOW_NEXT && insn.flow != FLOW_PADDING)
			break;
	}
	return false;
}
