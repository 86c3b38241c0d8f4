/* What an instruction does to control flow and to the stack, and what a probe on it costs. */
#pragma once

#include "abi/probes.h"
#include "base/bytes.h"

enum flow {
	FLOW_NEXT,
	FLOW_PADDING, /* a nop */
	FLOW_CALL,
	FLOW_BRANCH,
	FLOW_JUMP,
	FLOW_INDIRECT_JUMP,
	FLOW_RETURN,
	FLOW_TRAP, /* int3, ud2, hlt, or not an instruction */
};

enum stack_effect {
	EFFECT_NONE,
	EFFECT_GROW,	/* sp -= amount */
	EFFECT_LOSE_SP, /* sp changes by an amount that is not constant */
	EFFECT_PUSH_BP,
	EFFECT_STORE_BP, /* to sp + amount */
	EFFECT_POP_BP,
	EFFECT_BP_FROM_SP,
	EFFECT_SP_FROM_BP, /* sp = bp + amount */
	EFFECT_LEAVE,
	EFFECT_CLEAR_BP,
	EFFECT_CHANGE_BP,
	EFFECT_SIGNAL_RETURN, /* begins the two instructions that call rt_sigreturn */
};

/* On a machine that has a link register. */
enum link_use { LINK_UNUSED, LINK_LOADED, LINK_STORED, LINK_STORED_WITH_BP };

/* The ways in which a copy of the stack pointer can be passed on. On x86-64 only. */
enum move_kind {
	MOVE_NONE,
	MOVE_COPY,  /* to = from + offset */
	MOVE_LOAD,  /* to = *(from + offset), from the stack */
	MOVE_STORE, /* *(to + offset) = from, on the stack */
	MOVE_ADD,   /* to += from */
	MOVE_SUBTRACT,
};

/* Registers are whole, and count as they were before the instruction. */
struct move {
	i32 offset;
	u8 kind, to, from;
};

struct instruction {
	u64 address;
	u64 target; /* of a direct call or jump, or the address that a lea takes; else 0 */
	i32 amount;
	i32 link_offset; /* where that is, from sp as it was before */
	struct move move;
	u16 changed; /* on x86-64: a bit for each register that it writes */
	u8 link_use;
	u8 size;
	u8 flow;
	u8 effect;
	bool is_push; /* on arm64: a store that makes its own room on the stack */
};

/* What else the probe planner needs to know. */
struct instruction_traits {
	u32 written;  /* a bit for each enum machine_register */
	u8 cost;      /* enum probe_cost */
	u8 condition; /* of a branch that a probe can evaluate; else CONDITION_ALWAYS */
	bool is_invalid;
	bool is_locked;
	bool is_brief;	       /* it takes negligible time, unless it faults */
	bool may_fault;	       /* it touches memory other than the stack */
	bool loads_offset;     /* from a table of 32-bit ones, as a switch does */
	bool has_fixed_target; /* a call or jump, direct or through one slot such as the GOT's */
	u64 constants_at;      /* it loads from there, so that is no code */
};

/* Consumes one instruction, or one byte if there is none. `code` must not be empty. */
struct instruction decode_with_traits(struct bytes *code, u64 address,
				      struct instruction_traits *traits);
#define decode_instruction(code, address) decode_with_traits(code, address, NULL)

/* Where an instruction takes a value from, and where it puts it. */
struct data_flow {
	u64 reads, writes;	  /* a bit for each enum machine_register; xmm0 to xmm15 from 32 */
	u64 constant;		  /* an immediate, or the address that a lea takes */
	u64 loaded_from;	  /* a fixed address, or 0 */
	struct operand stored_to; /* the address, if it is a register plus a constant */
	struct operand read_from; /* the same */
	u8 memory_size;		  /* in bytes, of what it loads or stores */
	u8 tested;		  /* the whole register in `test r, r`; else REGISTER_COUNT */
	bool is_copy;		  /* it moves or combines values, and computes none */
	bool has_index;
};

#define DATA_FLOW_REACH 40 /* bytes of code that it may need */

struct data_flow decode_data_flow(struct bytes code, u64 address);
