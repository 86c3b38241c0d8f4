#include "binary/idioms.h"

#include <errno.h>

#include "binary/arm64/encoding.h"

#define MAX_CODE_SEARCHED 64
#define TLS_GAP 16
#define BRANCH_TARGET 0xd503245f /* bti c */
#define JUMP_TO_X17 0xd61f0220
#define RETURN 0xd65f03c0
#define SCRATCH_REGISTER 16

const struct machine_facts machine = {
	EM_AARCH64,
	{R_AARCH64_RELATIVE, R_AARCH64_IRELATIVE, R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT,
	 R_AARCH64_TLS_TPREL, R_AARCH64_TLSDESC, R_AARCH64_TLS_DTPMOD},
	INSTRUCTION_SIZE,
	{NEXT_INSTRUCTION_JUMP, INSTRUCTION_SIZE},
	.sets_frame_pointer = 0x910003fd,
	.c_parameters = {{0, 1, 2, 3, 4, 5, 6, 7}, 8, 8},
	.c_results = {{0, 1}, 2, 4},
	.register_names = {"x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7"},
	.passes_large_by_address = true,
	/* A `ret` is emulated, so there is nothing to gain by them. */
	.may_probe_returns = false,
	.probes_longjmp_at_end = true,
};

/* Each is adrp x16; ldr x17; add x16; br x17, perhaps with a landing pad or a check of x17. */
void visit_stubs(struct bytes code, u64 address, stub_visitor *visit, void *context)
{
	u64 start = 0, slot = 0;

	for (u32 before = 0, word; code.size; address += INSTRUCTION_SIZE, before = word) {
		word = bytes_u32(&code);
		if (takes_address(word) && destination_of(word) == SCRATCH_REGISTER) {
			start = address - (before == BRANCH_TARGET ? INSTRUCTION_SIZE : 0);
			slot = address_taken(word, address);
		} else if (loads_word(word)) {
			slot += offset_of_word(word);
		} else if (word == JUMP_TO_X17 && start) {
			visit(context, (struct address_range){start, address + INSTRUCTION_SIZE},
			      slot);
			start = 0;
		}
	}
}

void visit_references(struct bytes code, u64 address, const u8 *filter, reference_visitor *visit,
		      void *context)
{
	u64 pages[32] = {0};

	while (code.size >= INSTRUCTION_SIZE) {
		u32 word = bytes_u32(&code);
		u64 target = 0;

		if (is_far_jump(word))
			target = far_target(word, address);
		else if (takes_address(word) && word >> 31)
			pages[destination_of(word)] = address_taken(word, address);
		else if (takes_address(word))
			target = address_taken(word, address);
		else if (adds_constant(word) && pages[base_of(word)])
			target = pages[base_of(word)] + constant_added(word);
		address += INSTRUCTION_SIZE;
		if (target && passes_filter(filter, target))
			visit(context, target, address, is_far_jump(word) && word >> 31);
	}
}

/* Compilers leave a function only by `b`. */
bool may_have_short_jump(const struct elf_file *file, u64 address)
{
	return false;
}

struct operand parse_assembler_operand(const char *text)
{
	bool is_register = *text == 'x' || *text == 'w';
	const char *digits = text + (is_register || *text == '#');
	char *end;

	if (!strcmp(text, "sp"))
		return (struct operand){OPERAND_REGISTER, REGISTER_SP};
	if (is_register && !strcmp(digits, "zr"))
		return (struct operand){OPERAND_CONSTANT};
	errno = 0;

	long number = strtol(digits, &end, is_register ? 10 : 0);

	if (errno || end == digits || *end || number != (i32)number ||
	    (is_register && (number < 0 || number > REGISTER_LINK)))
		return (struct operand){OPERAND_NONE};
	return is_register ? (struct operand){OPERAND_REGISTER, number}
			   : (struct operand){OPERAND_CONSTANT, .offset = (i32)number};
}

u64 fixed_thread_offset(const GElf_Phdr *tls, u64 in_segment)
{
	return TLS_GAP + ((tls->p_vaddr - TLS_GAP) & (max_u64(tls->p_align, 1) - 1)) + in_segment;
}

/* A linker leaves a descriptor's load, a load into the same register, or one or two moves. */
bool thread_local_by_code(const struct elf_file *file, u64 address, struct tls_access *found)
{
	auto_buffer struct buffer storage = {0};
	struct bytes code = elf_file_read(file, address, MAX_CODE_SEARCHED, &storage);
	u64 page = 0;

	for (u32 word; code.size && (word = bytes_u32(&code)) != RETURN;
	     address += INSTRUCTION_SIZE) {
		u32 next = bytes_uint_at(code, 0, INSTRUCTION_SIZE);

		if (takes_address(word)) {
			page = address_taken(word, address);
		} else if (page && loads_word(word)) {
			*found = (struct tls_access){
				destination_of(word) == base_of(word) ? TLS_OFFSET : TLS_DESCRIPTOR,
				page + offset_of_word(word)};
			return true;
		} else if ((word & 0xff800000) == 0xd2800000) { /* movz, and perhaps movk */
			u64 high = (u64)field(word, 5, 16) << 16 * field(word, 21, 2);
			u64 low = (next & 0xffe00000) == 0xf2800000 ? field(next, 5, 16) : 0;

			*found = (struct tls_access){TLS_FIXED, high | low};
			return true;
		}
	}
	return false;
}
