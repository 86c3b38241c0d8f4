#include "runtimes/tokio/block_on_code.h"

#include "base/text.h"
#include "runtimes/tokio/tasks.h"

#define BUDGET 128
#define FULL_BUDGET (BUDGET << 8 | 1) /* as an Option<u8> */
#define MAX_INSNS_TO_CALL 4
#define MAX_INSNS_TO_TASK 12
#define MAX_INSNS_TO_POLL 12

static const struct {
	const char *pattern; /* after "tokio::" */
	enum role role;
} roles[] = {
	{"runtime::*::block_on", DRIVES},
	{"runtime::context::runtime::enter_runtime", DRIVES},
	{"runtime::*::block_on::*{closure*", MAY_POLL},
	{"runtime::context::scoped::Scoped::set", MAY_POLL},
	{"runtime::scheduler::current_thread::Context::enter", MAY_POLL},
	{"*::coop::Budget::initial", FILLS_BUDGET},
	{"runtime::park::Inner::park", PARKS_THREAD},
	{"runtime::park::CachedParkThread::park", PARKS_THREAD},
	{"runtime::scheduler::current_thread::Context::park", PARKS_SCHEDULER},
	{"runtime::scheduler::current_thread::Context::park_yield", PARKS_SCHEDULER},
	{"runtime::scheduler::current_thread::Context::park_internal", PARKS_SCHEDULER},
	{"runtime::scheduler::current_thread::Context::run_task", RUNS_TASK},
	{"runtime::blocking::shutdown::Receiver::wait", SHUTS_DOWN},
	{"runtime::blocking::pool::BlockingPool::shutdown", SHUTS_DOWN},
	{"runtime::task::raw::RawTask::poll", POLLS_TASK},
	{"runtime::task::LocalNotified::run", POLLS_TASK},
};

enum role role_named(const char *path)
{
	for (size_t i = 0; starts_with(path, "tokio::") && i < ARRAY_SIZE(roles); i++)
		if (pattern_matches(roles[i].pattern, path + strlen("tokio::")))
			return roles[i].role;
	return NO_ROLE;
}

enum role role_of(const struct binary *binary, const struct symbol *symbol)
{
	if (ends_with(symbol->name, "10rust_panic") || !strcmp(symbol->name, "rust_panic"))
		return UNWINDS;
	if (!strstr(symbol->name, "tokio"))
		return NO_ROLE;

	auto_free char *whole = function_name_at(binary, symbol->address);
	auto_free char *name = rust_path_at(binary, symbol->address);

	if (starts_with(whole, "core::ptr::drop_in_place") &&
	    ends_with(whole, "<tokio::runtime::context::runtime::EnterRuntimeGuard>"))
		return LEAVES_RUNTIME;
	return role_named(name);
}

enum role role_at(const struct binary *binary, u64 entry)
{
	const struct symbol *symbol = entry ? symbols_at(&binary->symbols, entry) : NULL;

	return symbol ? role_of(binary, symbol) : NO_ROLE;
}

u64 function_used_by(const struct pointers *pointers, const struct function_body *body,
		     const struct insn *insn)
{
	u64 slot = data_flow_of(body, insn).loaded_from;

	return slot ? pointer_at(pointers, slot) : insn->plain.target;
}

enum role role_used_by(const struct pointers *pointers, const struct function_body *body,
		       const struct insn *insn)
{
	return role_at(body->binary, function_used_by(pointers, body, insn));
}

/* In code that it takes for cold, the compiler leaves the store to a function of the library's. */
static bool leads_to_thread_local(const struct function_body *body, const struct insn *first,
				  const struct insn *last)
{
	for (const struct insn *insn = first; insn <= last && insn - first < MAX_INSNS_TO_CALL;
	     insn++)
		if (insn->plain.flow > FLOW_PADDING)
			return strstr(callee_of(body, insn) ?: "", "LocalKey");
	return false;
}

bool fills_budget(const struct pointers *pointers, const struct function_body *body,
		  const struct insn *insn, const struct insn *last)
{
	struct data_flow flow = data_flow_of(body, insn);

	if (flow.is_copy && flow.writes && flow.constant == BUDGET)
		return leads_to_thread_local(body, insn, last);
	return (flow.is_copy && !flow.writes &&
		(flow.constant == FULL_BUDGET || flow.constant == (u64)(int16_t)FULL_BUDGET)) ||
	       role_used_by(pointers, body, insn) == FILLS_BUDGET;
}

/* A task's poll is the first in its vtable, so that is `call *(%register)`, of two bytes. */
bool polls_task(const struct pointers *pointers, const struct function_body *body,
		const struct insn *insn)
{
	return insn->plain.flow == FLOW_CALL &&
	       (role_used_by(pointers, body, insn) == POLLS_TASK ||
		(insn->plain.size == 2 &&
		 elf_file_uint(body->binary->elf, insn->plain.address + 1, 1) >> 6 == 0));
}

/* Tasks get a budget too. A future's own code begins with a branch on its state. */
bool is_for_task(const struct pointers *pointers, const struct function_body *body,
		 const struct insn *fill, const struct insn *last)
{
	for (const struct insn *insn = fill;
	     insn <= last && insn - fill < MAX_INSNS_TO_TASK && insn->plain.flow <= FLOW_CALL;
	     insn++)
		if (polls_task(pointers, body, insn))
			return true;
	return false;
}

/* A loop keeps in a register what it has loaded from the GOT. */
u64 callee_at(const struct pointers *pointers, const struct function_body *body,
	      const struct insn *call)
{
	const struct code_part *part =
		vec_find(each, &body->parts, insn_at(each, call->plain.address));
	u64 callee = function_used_by(pointers, body, call),
	    holder = data_flow_of(body, call).reads;

	for (const struct insn *insn = call; !callee && part && insn > part->insns.items;) {
		if (!((--insn)->traits.written & holder & ~(1U << REGISTER_SP)))
			continue;
		callee = pointer_at(pointers, data_flow_of(body, insn).loaded_from);
		if (!(holder & CALLEE_SAVED))
			break;
	}
	return is_function_start(body->binary, callee) ? callee : 0;
}

/* The place in the frame that a register points to, just before an instruction. */
static struct pinned_future place_in(const struct code_part *part, const struct insn *insn,
				     enum machine_register holder, bool has_frame_pointer)
{
	for (i32 offset = 0; insn > part->insns.items;) {
		const struct move *move = &(--insn)->plain.move;

		/* What pops it is on a way out of the function. */
		if (!(insn->traits.written & 1U << holder) ||
		    insn->traits.written & 1U << REGISTER_SP)
			continue;
		if (move->kind != MOVE_COPY || move->to != holder)
			break;
		holder = move->from;
		offset = (i32)((u32)offset + (u32)move->offset);
		if (holder == REGISTER_SP || (holder == REGISTER_BP && has_frame_pointer))
			return (struct pinned_future){.base = holder == REGISTER_SP ? BASE_SP
										    : BASE_BP,
						      .offset = offset};
	}
	return (struct pinned_future){0};
}

/* The call takes the future and a context, after the place for a result that is large. */
static struct pinned_future polled_after(const struct code_part *part, const struct insn *fill,
					 bool has_frame_pointer)
{
	const struct insn *insn = fill;
	u32 written = 0;

	for (; insn < vec_last(&part->insns) && insn - fill < MAX_INSNS_TO_POLL &&
	       insn->plain.flow <= FLOW_PADDING;
	     insn++)
		written |= insn->traits.written;
	if (insn->plain.flow != FLOW_CALL)
		return (struct pinned_future){0};

	bool has_three = written & 1U << ARGUMENT_3 &&
			 place_in(part, insn, ARGUMENT_3, has_frame_pointer).base;

	return place_in(part, insn, has_three ? ARGUMENT_2 : ARGUMENT_1, has_frame_pointer);
}

/* DWARF tells where the future is only if its poll was inlined. Else that call does. */
static struct pinned_future find_polled_future(struct future_layouts *layouts,
					       struct binary *binary,
					       const struct pointers *pointers, u64 return_address,
					       u32 step)
{
	bool has_frame_pointer = rule_kind(rule_at(binary, return_address - 1)) == RULE_BP;
	auto_body struct function_body body = {0};
	struct pinned_future found = {0};

	if (!insn_ending_at(&body, binary, return_address))
		return found;
	vec_for_each(part, &body.parts) {
		vec_for_each(insn, &part->insns) {
			/* The function may drive several. */
			if (!fills_budget(pointers, &body, insn, vec_last(&part->insns)) ||
			    find_pinned_future(layouts, binary_dwarf(binary), insn->plain.address,
					       BLOCK_ON_PREFIX, false)
					    .step != step)
				continue;

			struct pinned_future place = polled_after(part, insn, has_frame_pointer);

			if (!place.base || (found.base && found.offset != place.offset))
				return (struct pinned_future){0};
			found = place;
		}
	}
	return found;
}

struct pinned_future find_driven_future(struct future_layouts *layouts, struct binary *binary,
					const struct pointers *pointers, u64 return_address,
					bool parks_thread)
{
	struct pinned_future future = find_pinned_future(
		layouts, binary_dwarf(binary), return_address - 1, BLOCK_ON_PREFIX, !parks_thread);
	u32 step = future.step;

	if (step && !future.base && parks_thread)
		future = find_polled_future(layouts, binary, pointers, return_address, step);
	future.step = step;
	/* In older releases only the closure that enters the runtime has it in memory. */
	if (!future.base && !parks_thread &&
	    role_at(binary, function_around(binary, return_address - 1).start) == DRIVES)
		return find_pinned_future(layouts, binary_dwarf(binary), return_address - 1,
					  "{closure#0}<", true);
	return future;
}
