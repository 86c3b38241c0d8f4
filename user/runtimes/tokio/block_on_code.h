/* Recognizes the parts of tokio's block_on in machine code, however they were inlined. */
#pragma once

#include "binary/pinned_futures.h"
#include "planner/function_body.h"

/* What a function is to block_on. */
enum role {
	NO_ROLE,
	DRIVES,	  /* it is called once for each future, and may hold the loop */
	MAY_POLL, /* it may hold the loop, or only one poll */
	FILLS_BUDGET,
	PARKS_THREAD,
	PARKS_SCHEDULER,
	RUNS_TASK,
	POLLS_TASK,
	LEAVES_RUNTIME,
	UNWINDS,
	SHUTS_DOWN, /* it waits for tokio's own threads, with block_on */
	ROLES
};

/* Of a function's name less its generics. */
enum role role_named(const char *path);
enum role role_of(const struct binary *binary, const struct symbol *symbol);
enum role role_at(const struct binary *binary, u64 entry);

/* The one that it calls, or whose address it takes from the GOT. */
u64 function_used_by(const struct pointers *pointers, const struct function_body *body,
		     const struct insn *insn);
enum role role_used_by(const struct pointers *pointers, const struct function_body *body,
		       const struct insn *insn);

/* `last` is the last instruction of that part of the body. */
bool fills_budget(const struct pointers *pointers, const struct function_body *body,
		  const struct insn *insn, const struct insn *last);
/* Whether the budget is for a task, and not for the future that is blocked on. */
bool is_for_task(const struct pointers *pointers, const struct function_body *body,
		 const struct insn *fill, const struct insn *last);
bool polls_task(const struct pointers *pointers, const struct function_body *body,
		const struct insn *insn);

/* Of a call, even through a register; 0 if it is not known. */
u64 callee_at(const struct pointers *pointers, const struct function_body *body,
	      const struct insn *call);
/* Where the frame of a return address has block_on's future. */
struct pinned_future find_driven_future(struct future_layouts *layouts, struct binary *binary,
					const struct pointers *pointers, u64 return_address,
					bool parks_thread);
