/* To switch to another fiber is to leave calls open, until a switch comes back to them. */
#include "binary/toolchain.h"
#include "binary/instruction.h"

static const struct nonlocal_exit switches[] = {
	{"swapcontext", PROBE_SWITCH, {OPERAND_MEMORY, ARGUMENT_2, UCONTEXT_SP}},
	{"setcontext", PROBE_SWITCH, {OPERAND_MEMORY, ARGUMENT_1, UCONTEXT_SP}},
	{"jump_fcontext,ontop_fcontext", PROBE_SWITCH, {OPERAND_REGISTER, ARGUMENT_1}},
	{NULL},
};

/* What a fiber's function returns to. The function that makes a fiber takes its address. */
static const struct {
	const char *maker, *code;
} ends[] = {
	{"makecontext", "\x48\x89\xdc"},   /* mov %rbx, %rsp */
	{"make_fcontext", "\x48\x31\xff"}, /* xor %rdi, %rdi */
};

#define LANDING_PAD "\xf3\x0f\x1e\xfa"
#define RETURN_OPCODE 0xc3
#define MAX_MAKER_SIZE KIB
#define MAX_END_SIZE 24

/* A return just before it needs its own rule. */
static bool is_end(const struct elf_file *file, u64 address, const char *wanted)
{
	auto_buffer struct buffer storage = {0};
	struct bytes code = elf_file_read(file, address - 1,
					  1 + strlen(LANDING_PAD) + strlen(wanted), &storage);

	if (bytes_u8(&code) == RETURN_OPCODE)
		return false;
	if (bytes_start_with(code, LANDING_PAD, strlen(LANDING_PAD)))
		code = bytes_from(code, strlen(LANDING_PAD));
	return bytes_start_with(code, wanted, strlen(wanted));
}

/* 0 if it has none. */
static u64 find_end(const struct elf_file *file, const struct symbol *maker, const char *wanted)
{
	auto_buffer struct buffer storage = {0};
	u64 size = min_u64(maker->size, MAX_MAKER_SIZE);
	struct bytes code = elf_file_read(file, maker->address, size, &storage);

	while (code.size) {
		struct instruction insn =
			decode_instruction(&code, maker->address + size - code.size);

		if (insn.flow == FLOW_NEXT && insn.target && is_end(file, insn.target, wanted))
			return insn.target;
	}
	return 0;
}

/* It calls one function to go on, or to exit. */
static void add_roots(const struct elf_file *file, u64 end, address_list *roots)
{
	auto_buffer struct buffer storage = {0};
	struct bytes code = elf_file_read(file, end, MAX_END_SIZE, &storage);
	struct instruction insn = {0};

	vec_push(roots, end);
	while (code.size && insn.flow <= FLOW_BRANCH && insn.flow != FLOW_CALL)
		insn = decode_instruction(&code, end + MAX_END_SIZE - code.size);
	if (insn.flow == FLOW_CALL)
		vec_push(roots, insn.address + insn.size);
}

/* Without these, no fiber's stack would be complete, and BPF would copy each one. */
static void find_stack_roots(const struct elf_file *file, const struct symbols *symbols,
			     address_list *roots)
{
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		const struct symbol *maker =
			vec_find(symbol, &symbols->sorted, !strcmp(symbol->name, ends[i].maker));
		u64 end = maker ? find_end(file, maker, ends[i].code) : 0;

		if (end)
			add_roots(file, end, roots);
	}
}

const struct toolchain fiber_toolchain = {.exits = switches, .find_stack_roots = find_stack_roots};
