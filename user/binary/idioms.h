/*
 * What compilers and linkers emit on this machine, as far as we look for it. Each
 * machine has a directory with these, its instructions, and its translation of unwind data.
 */
#pragma once

#include "abi/probes.h"
#include "binary/instruction.h"
#include "binary/rules.h"
#include "binary/thread_locals.h"

/* Where values are passed. */
struct convention {
	u8 integers[16];
	size_t integer_count, float_count;
};

struct machine_facts {
	u16 elf_machine;
	struct {
		u32 relative, indirect, jump_slot, global_data;
		u32 tls_offset, tls_descriptor, tls_module;
	} relocations;
	u8 least_instruction;
	struct {
		u32 value, size;
	} mark;			/* the instruction under a probe of profbpf.h */
	u32 sets_frame_pointer; /* the first bytes of a prologue that does, or on arm64 its mov */
	struct convention c_parameters, c_results;
	const char *register_names[16]; /* by number, of those that hold arguments */
	bool passes_large_by_address;	/* and not on the stack; the address of a result is apart */
	bool may_probe_returns;
	bool probes_longjmp_at_end; /* as the key to its buffer cannot be read at its start */
	bool follows_all_runtimes;  /* also those whose hooks are found by reading their code */
};

extern const struct machine_facts machine;

typedef void stub_visitor(void *context, struct address_range stub, u64 slot);
/* The entries of a PLT, each with the slot through which it jumps. */
void visit_stubs(struct bytes code, u64 address, stub_visitor *visit, void *context);

/* `end` is that of the instruction. It may be no instruction at all. */
typedef void reference_visitor(void *context, u64 target, u64 end, bool is_call);
/* Whatever in the code may lead to an address or take it, if its bit in the filter is set. */
void visit_references(struct bytes code, u64 address, const u8 *filter, reference_visitor *visit,
		      void *context);
#define REFERENCE_FILTER_BITS 65536
#define REFERENCE_OVERLAP 64 /* bytes at the end, which the next piece must begin with */

static inline bool passes_filter(const u8 *filter, u64 address)
{
	return filter[address % REFERENCE_FILTER_BITS / 8] >> address % 8 & 1;
}

/* Whether a short jump, which visit_references() does not find, may lead to the address. */
bool may_have_short_jump(const struct elf_file *file, u64 address);

/* An operand of a USDT, in the assembler's syntax. */
struct operand parse_assembler_operand(const char *text);

/* The offset of a program's own thread-local variable from the thread pointer. */
u64 fixed_thread_offset(const GElf_Phdr *tls, u64 in_segment);
