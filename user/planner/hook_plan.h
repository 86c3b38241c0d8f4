/*
 * Probes at the places where a runtime does something. Whoever plans one says what it reads, and
 * gives it a number by which to know its hits. None of them is a return probe.
 */
#pragma once

#include "binary/usdt.h"
#include "planner/function_names.h"
#include "planner/plan.h"

#define MARK_PROVIDER "profbpf" /* of the USDTs in profbpf.h */

struct hook {
	int number;
	u32 flags;			      /* enum site_flag */
	struct fetch_arg args[MAX_SITE_ARGS]; /* up to the first without an operand */
	/* So it may move into a loop, such as one that retries an atomic operation. */
	bool may_repeat;
	bool is_optional; /* see struct planned_site */
	/* The low bits of this register pick a bit of the masks, here and in the fetch args. */
	struct operand selector;
	u16 ignored_when, unlabelled_when;
};

struct hook_planning {
	struct plan *plan;
	struct binary *binary; /* see load_for_hooks() */
	const void *owner;     /* of the sites */
	bool omits_wakes;      /* only runs and pauses are wanted */
};

/* Says what in the file cannot be followed, and why. */
#define note_unseen(planning, ...)                        \
	do {                                              \
		(planning)->plan->has_unseen = true;      \
		plan_note((planning)->plan, __VA_ARGS__); \
	} while (0)

/* Loads the unwind table, which a function's body needs. False if the file cannot be read. */
bool load_for_hooks(struct hook_planning *planning);

/* At the start of a function. It loads the binary, and does nothing for an `entry` of 0. */
void plan_entry_hook(struct hook_planning *planning, u64 entry, const struct hook *hook);
/* At an instruction, or a moment after it. `key` becomes the address of the site's target. */
void plan_hook_at(struct hook_planning *planning, const struct function_body *body,
		  const struct insn *insn, u64 key, const struct hook *hook);
/* At each call that one function makes to another, or just after it. False if there is none. */
bool plan_call_site_hooks(struct hook_planning *planning, u64 caller, u64 callee, bool is_after,
			  const struct hook *hook);
/* Where a function returns. */
void plan_return_hook(struct hook_planning *planning, u64 entry, const struct hook *hook);
/*
 * Fetches a USDT's arguments. `arguments` has a letter for each: Text, File, Number, or a Variable
 * whose address serves as the CFA. NULL if the USDT's note does not match.
 */
struct planned_site *plan_usdt(struct plan *plan, const struct binary *binary,
			       const struct usdt *usdt, const char *arguments,
			       enum probe_role role);

struct usdt_hook {
	const char *name, *arguments;
	u32 flags;
};

/* Plans hooks[first] to hooks[end - 1], numbered by index. Returns a bit for each that it found. */
u32 plan_usdt_hooks(struct hook_planning *planning, const struct usdt_hook *hooks, int first,
		    int end);

/*
 * A span lasts from a place in a function until that returns. The first fetch arg at its beginning
 * is REGISTER_CARRIED at its end, and both have the same CFA.
 */
struct span_hooks {
	struct hook begin, end;
	bool follows_tail_calls; /* within the file. Any other tail call ends it */
};

/* From `insn`, or with NULL from the entry. */
void plan_span(struct hook_planning *planning, const struct function_body *body,
	       const struct insn *insn, u64 key, const struct span_hooks *hooks);
/* For each whole call. It loads the binary. False if `entry` is 0, or its code does not decode. */
bool plan_call_span(struct hook_planning *planning, u64 entry, const struct span_hooks *hooks);

/* `flag` is SITE_STARTS or SITE_STOPS. */
void plan_triggers(struct plan *plan, const struct binary *binary, const match_list *matches,
		   enum site_flag flag);

bool elf_file_has_text(const struct elf_file *file, const char *text);
/* The symbol of what a direct call or tail call leads to, or NULL. */
const char *callee_of(const struct function_body *body, const struct insn *insn);

static inline struct operand register_plus(enum machine_register base, i32 offset)
{
	return (struct operand){OPERAND_REGISTER, base, offset};
}

/* The same, for initializers. The last two may name an earlier fetch arg as RESULT(n). */
// clang-format off
#define VALUE_OF(base) {OPERAND_REGISTER, base}
#define WORD_AT(base, offset) {OPERAND_MEMORY, base, offset}
// clang-format on
#define RESULT(n) (REGISTER_RESULTS + (n))
