#include "runtimes/cxx20/suspensions.h"

#include <xxhash.h>

#include "abi/cxx20.h"
#include "binary/dwarf_info.h"

#define MAX_PROLOGUE_INSNS 1024
#define MAX_INSNS_FROM_CONSTANT 32
#define GCC_INDEX_SIZE 2
#define MAX_MERGED_SIZE 4 /* of an access to the index and its neighbours at once */

/* A store of a constant that may be the index. */
struct index_store {
	struct resume_index to;
	u32 value;
	struct source_frame place; /* zeroed without DWARF */
};

typedef VEC(struct index_store) store_list;

u64 closing_line_key(const char *file, u32 line)
{
	return XXH3_64bits_withSeed(file, strlen(file), line) | 1ULL << 63;
}

/* Returns how many inlined calls the instruction is within. */
static size_t locate(struct hook_planning *planning, const struct insn *insn,
		     struct source_frame *place)
{
	struct dwarf_info *dwarf = binary_dwarf(planning->binary);
	struct source_frames found;
	bool is_known = dwarf && dwarf_info_locate(dwarf, insn->plain.address, &found);

	*place = is_known ? found.frames[0] : (struct source_frame){0};
	return is_known ? count_inlined(&found) : 0;
}

static struct resume_index as_index(struct operand operand, u8 size)
{
	bool fits = operand.kind && operand.base != REGISTER_SP &&
		    operand.offset >= PROMISE_OFFSET && size <= MAX_MERGED_SIZE;

	return fits ? (struct resume_index){operand.offset, size} : (struct resume_index){0};
}

static bool is_same(struct resume_index a, struct resume_index b)
{
	return a.offset == b.offset && a.size == b.size;
}

/* The load that decides the first branch, which `index` is from. NULL if there is none. */
static const struct insn *find_dispatch(const struct function_body *body, enum flow last_flow,
					u8 max_size, struct resume_index *index)
{
	const struct code_part *part = body->parts.items;
	const struct insn *insn = insn_at(part, body->entry);

	for (size_t i = 0; insn && i < MAX_PROLOGUE_INSNS; i++) {
		struct data_flow flow = data_flow_of(body, insn);

		*index = as_index(flow.read_from, flow.memory_size);
		if (index->size && index->size <= max_size)
			return insn;
		if (insn->plain.flow == FLOW_JUMP)
			insn = insn_at(part, insn->plain.target);
		else if (insn->plain.flow <= last_flow && insn < vec_last(&part->insns))
			insn++;
		else
			break;
	}
	return NULL;
}

/* g++ stores 16 bits from a register. False if that holds no constant, or not on every path. */
static bool find_constant(const struct function_body *body, const struct code_part *part,
			  const struct insn *store, u64 *constant)
{
	struct data_flow flow = data_flow_of(body, store);
	u64 source = flow.reads;

	for (const struct insn *insn = store; source; insn--) {
		if (insn->is_target || insn == part->insns.items ||
		    store - insn == MAX_INSNS_FROM_CONSTANT || insn[-1].plain.flow > FLOW_PADDING)
			return false;
		if (insn[-1].traits.written & source) {
			flow = data_flow_of(body, insn - 1);
			source = 0;
			if (flow.reads || flow.memory_size)
				return false;
		}
	}
	*constant = flow.constant;
	return flow.is_copy;
}

static void list_stores(struct hook_planning *planning, const struct function_body *body,
			size_t max_inlined, store_list *stores)
{
	vec_for_each(part, &body->parts) {
		vec_for_each(insn, &part->insns) {
			struct data_flow flow = data_flow_of(body, insn);
			struct index_store store = {as_index(flow.stored_to, flow.memory_size)};
			u64 value;

			if (!store.to.size || !flow.is_copy ||
			    !find_constant(body, part, insn, &value) ||
			    locate(planning, insn, &store.place) > max_inlined)
				continue;
			store.value = (u32)value;
			vec_push(stores, store);
		}
	}
}

/* clang's own flags are set by code that has none. */
static bool is_without_line(const struct index_store *store)
{
	return store->place.file && !store->place.line;
}

static bool writes(const struct index_store *store, struct resume_index index)
{
	return store->to.offset <= index.offset &&
	       (i64)index.offset + index.size <= (i64)store->to.offset + store->to.size;
}

/* With one place to suspend at, clang stores a 0 and never looks at it. */
static struct resume_index only_zeroed_byte(const store_list *stores)
{
	struct resume_index index = {0};

	vec_for_each(store, stores) {
		if (store->value || store->to.size != 1 || is_without_line(store))
			continue;
		if (index.size && !is_same(index, store->to))
			return (struct resume_index){0};
		index = store->to;
	}
	return index;
}

/* Code that clang has made up has no line, or that of the function's start. */
static bool is_made_up(struct hook_planning *planning, const struct function_body *body,
		       const struct insn *insn)
{
	struct source_frame place, start;

	locate(planning, insn_at(body->parts.items, body->entry), &start);
	return (!locate(planning, insn, &place) && place.line == start.line) || !place.line;
}

/* Leaves those that write the index, each with the value that it gives to that. */
static void keep_stores_to(store_list *stores, struct resume_index index)
{
	vec_keep_if(store, stores, writes(store, index));
	vec_for_each(store, stores) {
		store->value >>= 8 * (index.offset - store->to.offset);
		store->value &= (1U << 8 * index.size) - 1;
	}
}

/* The program's own stores can look the same, so a value that two lines store gets neither. */
static void add_places(struct plan *plan, u64 resumer, const store_list *stores)
{
	auto_map struct map first = {0};
	auto_map struct map disputed = {0};

	vec_for_each(store, stores) {
		const struct index_store *other = map_get_pointer(&first, store->value);

		if (!store->place.file || !store->place.line)
			continue;
		if (!other)
			map_put_pointer(&first, store->value, store);
		else if (other->place.line != store->place.line)
			map_put(&disputed, store->value, true);
	}
	map_for_each_pointer(const struct index_store, store, &first)
		if (!map_get(&disputed, store->value))
			plan_add_location(
				plan, suspension_key(resumer, store->value),
				(struct source_frame){"", store->place.file, store->place.line});
}

static void mark_closing_line(struct hook_planning *planning, const struct insn *dispatch)
{
	struct source_frame place;

	if (!locate(planning, dispatch, &place) && place.file)
		plan_add_location(planning->plan, closing_line_key(place.file, place.line),
				  (struct source_frame){""});
}

static struct resume_index index_of_clang(struct hook_planning *planning,
					  const struct function_body *resumer,
					  const store_list *stores)
{
	struct resume_index index;
	/* What all its paths begin with can come first. Only lines tell that from the program's. */
	enum flow last_flow = binary_dwarf(planning->binary) ? FLOW_CALL : FLOW_PADDING;
	const struct insn *dispatch = find_dispatch(resumer, last_flow, GCC_INDEX_SIZE, &index);

	if (dispatch && is_made_up(planning, resumer, dispatch) &&
	    vec_find(store, stores, writes(store, index) && !is_without_line(store)))
		return index;
	return only_zeroed_byte(stores);
}

static struct resume_index index_of_gcc(struct hook_planning *planning,
					const struct function_body *resumer)
{
	struct resume_index index;
	const struct insn *dispatch = find_dispatch(resumer, FLOW_PADDING, MAX_MERGED_SIZE, &index);

	if (!dispatch || index.size < GCC_INDEX_SIZE)
		return (struct resume_index){0};
	mark_closing_line(planning, dispatch);
	return (struct resume_index){index.offset, GCC_INDEX_SIZE};
}

struct suspensions plan_suspensions(struct hook_planning *planning,
				    const struct function_body *resumer,
				    const struct function_body *starter, bool is_of_clang)
{
	auto_vec store_list stores = {0};
	auto_vec store_list at_start = {0};

	list_stores(planning, resumer, 0, &stores);
	/* g++ has the resumer there as an inlined call, and clang as the starter's own code. */
	if (starter)
		list_stores(planning, starter, !is_of_clang, &at_start);
	vec_for_each(store, &at_start)
		vec_push(&stores, *store);

	struct resume_index index = is_of_clang ? index_of_clang(planning, resumer, &stores)
						: index_of_gcc(planning, resumer);

	if (!index.size)
		return (struct suspensions){.starter_runs = is_of_clang};
	keep_stores_to(&stores, index);
	keep_stores_to(&at_start, index);
	add_places(planning->plan, resumer->entry, &stores);
	return (struct suspensions){
		index, is_of_clang || vec_find(store, &at_start, store->value > INDEX_OF_START)};
}
