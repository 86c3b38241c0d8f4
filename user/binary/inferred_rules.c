#include "binary/inferred_rules.h"

#include "binary/code_flow.h"
#include "binary/frame_state.h"

#define MAX_FUNCTION_SIZE (128 * KIB)
#define MAX_TOTAL_SIZE (4 * MIB)
#define MAX_CALL_SIZE 8
#define MAX_PROLOGUE_SIZE 96

struct row {
	u64 address;
	u32 rule;
};

typedef VEC(struct row) row_list;

static void add_row(void *context, u64 address, u32 rule)
{
	row_list *rows = context;

	if (!rows->count || vec_last(rows)->rule != rule)
		vec_push(rows, {address, rule});
}

u32 inferred_rule(struct inferred_rules *cache, const struct elf_file *file,
		  struct address_range function, u64 address)
{
	row_list *rows = map_get_pointer(&cache->by_function, function.start);
	u64 size = function.end - function.start;

	if (!rows && (size > MAX_FUNCTION_SIZE || cache->size + size > MAX_TOTAL_SIZE))
		return RULE_NONE;
	if (!rows) {
		auto_buffer struct buffer storage = {0};
		struct bytes code = elf_file_read(file, function.start, size, &storage);
		struct code_flow *flow = code_flow_create();

		rows = map_get_or_new(&cache->by_function, function.start, row_list);
		cache->size += size;
		code_flow_add(flow, function.start, code, &(range_list){&function, 1});
		code_flow_solve(flow, 0);
		code_flow_rules(flow, function, add_row, rows);
		code_flow_destroy(flow);
	}

	const struct row *row = vec_floor(rows, address);

	return row ? row->rule : RULE_NONE;
}

void inferred_rules_deinit(struct inferred_rules *cache)
{
	map_for_each_pointer(row_list, rows, &cache->by_function)
		vec_deinit(rows);
	map_destroy(&cache->by_function, free);
}

void find_saved_registers(const struct elf_file *file, u64 function, u64 address,
			  i32 below_cfa[REGISTER_COUNT])
{
	auto_buffer struct buffer storage = {0};
	struct bytes code = elf_file_read(file, function,
					  min_u64(address - function, MAX_PROLOGUE_SIZE), &storage);
	struct frame_state state = {ENTRY_HEIGHT};
	u32 unsaved = CALLEE_SAVED;

	memset(below_cfa, 0, REGISTER_COUNT * sizeof(*below_cfa));
	while (code.size && state.height != UNKNOWN_HEIGHT) {
		struct instruction next = decode_instruction(&code, function);
		i64 place = (i64)state.height - next.move.offset;

		if (next.move.kind == MOVE_STORE && next.move.to == REGISTER_SP &&
		    unsaved >> next.move.from & 1 && place > ENTRY_HEIGHT && place <= INT32_MAX) {
			below_cfa[next.move.from] = (i32)place;
			unsaved &= ~(1U << next.move.from);
		}
		unsaved &= ~next.changed;
		if ((next.flow != FLOW_NEXT && next.flow != FLOW_BRANCH) ||
		    !apply_instruction(&state, &next))
			return;
	}
}

bool follows_call(const struct elf_file *file, u64 address)
{
	auto_buffer struct buffer storage = {0};
	struct bytes before = elf_file_read(file, address - MAX_CALL_SIZE, MAX_CALL_SIZE, &storage);

	for (; before.size; bytes_take(&before, 1)) {
		struct bytes code = before;

		if (decode_instruction(&code, address - before.size).flow == FLOW_CALL &&
		    !code.size)
			return true;
	}
	return false;
}
