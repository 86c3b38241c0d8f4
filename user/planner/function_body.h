/*
 * A function's instructions, with the parts that the compiler moved away from it. A probe in the
 * middle of an instruction would corrupt the target, so code that does not decode cleanly from end
 * to end is refused whole.
 */
#pragma once

#include "binary/instruction.h"
#include "binary/pointers.h"
#include "process/binary.h"

struct insn {
	struct instruction plain;
	struct instruction_traits traits;
	bool is_target;	 /* of a jump within the function */
	bool is_reached; /* or it may be, by a switch or an exception */
	bool may_leave;	 /* an indirect jump that may be a tail call */
};

struct code_part {
	struct address_range range;
	VEC(struct insn) insns;
	bool is_all_reached;
};

/* A jump to another function. */
struct tail_call {
	u64 target;
	struct insn insn;
};

struct function_body {
	const struct binary *binary;
	u64 entry;
	const struct toolchain *toolchain; /* how it is called; all zeros for C */
	VEC(struct code_part) parts;	   /* the entry is in the first */
	VEC(struct tail_call) tail_calls;
	bool has_indirect_jump;
	bool has_indirect_tail_call;
};

/* `entry` may be any instruction. Call function_body_deinit() even if this fails. */
bool function_body_init(struct function_body *body, const struct binary *binary, u64 entry);
void function_body_deinit(struct function_body *body);

#define for_each_insn(insn, body)           \
	vec_for_each(part_, &(body)->parts) \
		vec_for_each(insn, &part_->insns)

#define UNDECODABLE "its code could not be decoded"

#define auto_body __attribute__((cleanup(function_body_deinit)))

/* The function, or the part of one, that holds the address. Empty if none is known. */
struct address_range function_around(const struct binary *binary, u64 address);

static inline bool is_function_start(const struct binary *binary, u64 address)
{
	return address && function_around(binary, address).start == address;
}

/* NULL unless an instruction begins there. */
struct insn *insn_at(const struct code_part *part, u64 address);
/* Initializes the body around it. NULL unless an instruction ends there. */
const struct insn *insn_ending_at(struct function_body *body, const struct binary *binary, u64 end);
struct data_flow data_flow_of(const struct function_body *body, const struct insn *insn);
/* The unwind rule there, if the binary's table has been loaded. */
u32 rule_at(const struct binary *binary, u64 address);
/* The name of what a PLT entry leads to, with its "@plt", or NULL if there is no such entry. */
const char *import_at(const struct binary *binary, u64 address);

static inline bool is_direct_jump(const struct insn *insn)
{
	return insn->plain.flow == FLOW_JUMP || insn->plain.flow == FLOW_BRANCH;
}

static inline bool falls_through(const struct insn *insn)
{
	return insn->plain.flow <= FLOW_BRANCH;
}

/* Returns false if it is not in the list yet, and there is no room for it. */
bool add_address(address_list *list, u64 address, size_t limit);
#define MAX_TAIL_CALLEES 32
