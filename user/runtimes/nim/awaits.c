#include "runtimes/nim/awaits.h"

#include <ctype.h>

#include "base/text.h"
#include "binary/declarations.h"
#include "binary/dwarf_info.h"
#include "features/awaits/hooks.h"

#define MAX_TRACED_INSNS 64
#define MAX_STATES 4096

char *nim_name(const char *symbol)
{
	const char *name = symbol, *module = strstr(symbol, "__");
	size_t size = module ? (size_t)(module - symbol) : strcspn(symbol, ".");

	for (const char *at = symbol + strlen("_ZN");
	     starts_with(symbol, "_ZN") && isdigit((u8)*at); at = name + size) {
		size = strtoul(at, (char **)&name, 10);
		size = strnlen(name, size);
	}
	return xstrndup(name, size);
}

static i32 trace_load(const struct function_body *body, const struct insn *insn, u64 holders)
{
	const struct code_part *part =
		vec_find(each, &body->parts, insn_at(each, insn->plain.address));

	for (size_t i = 0; i < MAX_TRACED_INSNS && insn > part->insns.items && !insn->is_target;
	     i++) {
		insn--;
		if (!falls_through(insn) ||
		    (insn->plain.flow == FLOW_CALL && holders & ~CALLEE_SAVED))
			break;
		if (!(insn->traits.written & holders))
			continue;

		struct data_flow flow = data_flow_of(body, insn);

		if (!flow.is_copy || flow.read_from.base == REGISTER_SP)
			break;
		if (!flow.reads)
			return flow.read_from.offset > 0 ? flow.read_from.offset : 0;
		holders = flow.reads;
	}
	return 0;
}

i32 offset_loaded_into(const struct function_body *body, const struct insn *insn,
		       enum machine_register holder)
{
	return trace_load(body, insn, 1ULL << holder);
}

i32 offset_of_closure(const struct function_body *body)
{
	for_each_insn(insn, body) {
		if (insn->plain.flow != FLOW_CALL || insn->traits.has_fixed_target)
			continue;

		struct data_flow flow = data_flow_of(body, insn);
		i32 offset =
			flow.reads ? trace_load(body, insn, flow.reads) : flow.read_from.offset;

		if (offset > 0 && (flow.reads || flow.read_from.base != REGISTER_SP))
			return offset;
	}
	return 0;
}

u32 reason_for_proc(struct catalog *catalog, const char *name)
{
	static const struct {
		enum awaited awaited;
		const char *names;
	} procs[] = {
		{AWAITS_TIMER, "sleepAsync"},
		{AWAITS_SOCKET,
		 "recv,recvInto,recvFromInto,send,sendTo,accept,acceptAddr,connect,dial"},
		{AWAITS_LOCK, "AsyncLock.acquire,AsyncSemaphore.acquire"},
		{AWAITS_EVENT, "AsyncEvent.wait"},
		{AWAITS_CHANNEL,
		 "AsyncQueue.addFirst,AsyncQueue.addLast,AsyncQueue.popFirst,AsyncQueue.popLast"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(procs); i++)
		if (is_listed(procs[i].names, name))
			return add_reason(catalog, procs[i].awaited, name);
	return 0;
}

/* One async proc's code. */
struct iterator {
	struct function_body body;
	struct dwarf_info *dwarf;
	const char *file; /* that declares the proc, without its directory */
};

/* Zeroed for what was inlined. */
static struct source_frame own_place(const struct iterator *iterator, const struct insn *insn)
{
	struct source_frames found;

	if (!dwarf_info_locate(iterator->dwarf, insn->plain.address, &found) ||
	    count_inlined(&found) || !found.frames->file)
		return (struct source_frame){0};
	return found.frames[0];
}

/* Its line is 0 for code from any other file, as most of an await is. */
static struct source_frame place_of(const struct iterator *iterator, const struct insn *insn)
{
	struct source_frame place = own_place(iterator, insn);

	return place.file && !strcmp(path_basename(place.file), iterator->file)
		       ? place
		       : (struct source_frame){0};
}

static bool is_state(struct operand operand, const struct data_flow *flow)
{
	return operand.kind && operand.base != REGISTER_SP && operand.offset == ITERATOR_STATE &&
	       flow->memory_size == sizeof(u64);
}

/* Nim 1 gives the await's line to the store of the state, if it awaits a call. */
static struct source_frame place_of_store(const struct iterator *iterator, u64 state)
{
	struct source_frame found = {0};

	for_each_insn(insn, &iterator->body) {
		struct data_flow flow = data_flow_of(&iterator->body, insn);

		if (!flow.is_copy || flow.reads || flow.constant != state ||
		    !is_state(flow.stored_to, &flow))
			continue;

		struct source_frame place = place_of(iterator, insn);

		if (found.line && place.line && place.line != found.line)
			return (struct source_frame){0};
		found = place.line ? place : found;
	}
	return found;
}

/* The switch on the state, as it is run for one value. */
struct dispatch {
	u64 state;
	u64 holders; /* the registers that hold `value` */
	u64 value, table;
	bool has_compared;
	u64 left, right;
};

static bool holds(u8 condition, u64 left, u64 right)
{
	/* By half of an x86 condition's number: below, equal, not above, negative, less, not
	 * greater. */
	bool results[8] = {[1] = left < right,		 [2] = left == right,
			   [3] = left <= right,		 [4] = (i64)(left - right) < 0,
			   [6] = (i64)left < (i64)right, [7] = (i64)left <= (i64)right};

	return results[condition >> 1 & 7] != (condition & 1);
}

static void follow_data(struct dispatch *dispatch, const struct insn *insn,
			const struct data_flow *flow)
{
	bool loads = is_state(flow->read_from, flow),
	     uses = loads || flow->reads & dispatch->holders;
	u64 value = loads ? dispatch->state : dispatch->value;

	if (uses && !flow->is_copy && !flow->writes) {
		dispatch->has_compared = flow->constant || loads || flow->tested < REGISTER_COUNT;
		dispatch->left = value;
		dispatch->right = flow->constant;
	} else if (uses && flow->is_copy) {
		dispatch->value = value;
		dispatch->holders |= flow->writes;
	} else if (uses && insn->plain.move.kind == MOVE_COPY) {
		dispatch->value += insn->plain.move.offset;
		dispatch->holders = flow->writes;
		dispatch->has_compared = false;
	} else {
		dispatch->holders &= ~flow->writes;
		dispatch->has_compared &= flow->is_copy || insn->plain.flow == FLOW_PADDING;
	}
}

/* gcc takes the address of the table as the function starts, or just before it is needed. */
static u64 next_address(const struct function_body *body, const struct insn *insn,
			struct dispatch *dispatch)
{
	if (insn->plain.flow == FLOW_BRANCH)
		return !dispatch->has_compared || insn->traits.condition == CONDITION_ALWAYS ? 0
		       : holds(insn->traits.condition, dispatch->left, dispatch->right)
			       ? insn->plain.target
			       : insn->plain.address + insn->plain.size;
	if (insn->plain.flow == FLOW_JUMP)
		return insn->plain.target;
	if (insn->plain.flow == FLOW_INDIRECT_JUMP && dispatch->table)
		return dispatch->table +
		       (i32)elf_file_uint(body->binary->elf,
					  dispatch->table + dispatch->value * sizeof(i32),
					  sizeof(i32));
	if (insn->plain.flow > FLOW_CALL)
		return 0;

	struct data_flow flow = data_flow_of(body, insn);

	if (insn->plain.flow == FLOW_NEXT && insn->plain.target)
		dispatch->table = insn->plain.target;
	follow_data(dispatch, insn, &flow);
	return insn->plain.address + insn->plain.size;
}

/* Nim 2 gives it to the code that takes the future's result, which comes first on resuming. */
static struct source_frame place_of_resumption(const struct iterator *iterator, u64 state)
{
	const struct function_body *body = &iterator->body;
	struct dispatch dispatch = {state};
	bool has_branched = false;
	u64 address = body->entry;

	for (size_t i = 0; address && i < (size_t)2 * MAX_TRACED_INSNS; i++) {
		const struct insn *insn = insn_at(body->parts.items, address);

		if (!insn)
			break;

		struct source_frame place = place_of(iterator, insn);

		/* Nim 1 gives the switch one of the proc's lines, which says nothing. */
		if (!has_branched && place.line)
			break;
		if (place.line)
			return place;
		if (has_branched && insn->plain.flow == FLOW_CALL)
			break;
		has_branched |= insn->plain.flow == FLOW_BRANCH;
		address = next_address(body, insn, &dispatch);
	}
	return (struct source_frame){0};
}

/* The future is made by the last call on the await's line, but for those that read and copy it. */
static u32 reason_at(const struct iterator *iterator, struct catalog *catalog, u32 line)
{
	u32 reason = 0;

	for_each_insn(insn, &iterator->body) {
		if (insn->plain.flow != FLOW_CALL || place_of(iterator, insn).line != line)
			continue;

		const char *callee = callee_of(&iterator->body, insn) ?: "";
		auto_free char *name = nim_name(callee);
		const char *module = strstr(callee, "asyncdispatch");

		/* In Nim 1 a generic proc is named for the module that uses it. */
		if (strcmp(name, "read") != 0 && !(starts_with(name, "eq") && !module))
			reason = module || !strcmp(name, "sleepAsync")
					 ? reason_for_proc(catalog, name)
					 : 0;
	}
	return reason;
}

/* For a proc that was inlined into its callers: the first file that is not of Nim's library. */
static const char *find_own_file(const struct iterator *iterator)
{
	const char *macro = function_declaration(iterator->dwarf, iterator->body.entry).file;
	const char *end = macro ? strstr(macro, "pure/asyncmacro.nim") : NULL;

	for_each_insn(insn, &iterator->body) {
		const char *file = own_place(iterator, insn).file;

		if (end && file && strncmp(file, macro, end - macro) != 0)
			return file;
	}
	return "";
}

static struct await_site find_site(struct hooked_process *process, u32 location, u64 code,
				   u64 state)
{
	struct catalog *catalog = process->namer->catalog;
	const struct mapping *mapping = address_space_find(process->space, code);
	u32 file = catalog_frame(catalog, location)->file;
	struct await_site site = {0};

	if (!mapping || !mapping_file_address(mapping, code, &code))
		return site;

	auto_free char *name = xstrdup(path_basename(catalog_string(catalog, file)));
	struct iterator iterator = {.dwarf = binary_dwarf(mapping->binary)};

	if (iterator.dwarf && is_function_start(mapping->binary, code) &&
	    function_body_init(&iterator.body, mapping->binary, code)) {
		iterator.file = file ? name : path_basename(find_own_file(&iterator));

		struct source_frame place = place_of_store(&iterator, state);

		place = place.line ? place : place_of_resumption(&iterator, state);
		if (place.line)
			site = (struct await_site){catalog_add_string(catalog, place.file),
						   place.line,
						   reason_at(&iterator, catalog, place.line)};
	}
	function_body_deinit(&iterator.body);
	return site;
}

static void deinit_sites(void *sites)
{
	map_destroy((struct map *)sites, free);
}

struct await_site nim_await_site(struct hooked_process *process, const struct probe_hit *hit,
				 u64 id, u64 iterator, u64 state)
{
	static const struct state_type type = {sizeof(struct map), deinit_sites};
	struct map *sites = state_of(&process->states, &type);
	u64 key = iterator * MAX_STATES + state;

	if (!iterator || !state || state >= MAX_STATES)
		return (struct await_site){0};
	if (!map_get(sites, key))
		*map_get_or_new(sites, key, struct await_site) =
			find_site(process, known_location(process, hit, id), iterator, state);
	return *(struct await_site *)map_get_pointer(sites, key);
}
