#include "planner/variants.h"

#include "base/text.h"
#include "binary/thread_locals.h"

#define MAX_HELPERS 32
#define MAX_VARIANTS 256
#define TABLE_WORDS 4 /* of which one shows that a table has functions */

struct search {
	const struct binary *binary;
	struct pointers pointers; /* these two are read when first needed */
	struct map bound;	  /* by place: the symbol whose address the loader puts there */
	address_list choosers;	  /* the resolver, and those whose result it returns */
	address_list callees;
	address_list *variants;
};

static bool is_function(const struct search *search, u64 address)
{
	return address && function_around(search->binary, address).start == address;
}

/* NULL unless the loader fills that word by a name. */
static const char *symbol_in(struct search *search, u64 place)
{
	if (!search->pointers.file) {
		pointers_init(&search->pointers, search->binary->elf);
		for_each_relocation(relocation, search->binary->elf)
			if (*relocation.symbol)
				map_put_pointer(&search->bound, relocation.place,
						relocation.symbol);
	}
	return map_get_pointer(&search->bound, place);
}

/* Returns whether the word points to a function. Its address is 0 if that is in another file. */
static bool find_function_in(struct search *search, u64 place, u64 *address)
{
	const char *name = symbol_in(search, place);
	GElf_Sym symbol;

	if (!name) {
		*address = pointer_at(&search->pointers, place);
		return is_function(search, *address);
	}
	if (!find_symbol(search->binary->elf, name, &symbol))
		return false;

	u8 type = GELF_ST_TYPE(symbol.st_info);

	*address = symbol.st_shndx != SHN_UNDEF && type == STT_FUNC ? symbol.st_value : 0;
	return type == STT_FUNC || type == STT_GNU_IFUNC;
}

/* Nothing tells where it ends. */
static bool is_table(struct search *search, u64 place)
{
	u64 address;

	for (size_t i = 0; place && place % sizeof(u64) == 0 && i < TABLE_WORDS; i++)
		if (find_function_in(search, place + i * sizeof(u64), &address))
			return true;
	return false;
}

static bool follow_addresses(struct search *search, u64 taken, struct data_flow flow)
{
	bool has_fixed_addresses = search->binary->elf->segments.items->address;

	if (!taken && has_fixed_addresses && flow.is_copy)
		taken = flow.constant;
	if (flow.loaded_from && !find_function_in(search, flow.loaded_from, &taken))
		return true;
	if (!flow.loaded_from && !is_function(search, taken))
		return !is_table(search, taken);
	add_address(search->variants, taken, SIZE_MAX);
	return taken && !import_at(search->binary, taken);
}

/* `list` takes the callee, if that is in the file. */
static bool follow_call(struct search *search, u64 callee, u64 slot, address_list *list)
{
	const char *import = callee ? import_at(search->binary, callee)
			     : slot ? symbol_in(search, slot)
				    : NULL;

	if (callee && !import)
		add_address(list, callee, SIZE_MAX);
	return import ? !starts_with(import, "dlsym") && !starts_with(import, "dlvsym") : callee;
}

static bool follow_chooser(struct search *search, u64 entry)
{
	auto_body struct function_body body = {0};
	bool is_plain =
		function_body_init(&body, search->binary, entry) && !body.has_indirect_tail_call;

	vec_for_each(part, &body.parts) {
		vec_for_each(insn, &part->insns) {
			struct data_flow flow = data_flow_of(&body, insn);

			if (insn->plain.flow == FLOW_CALL)
				is_plain &= follow_call(search, insn->plain.target,
							flow.loaded_from, &search->callees);
			else if (insn->plain.flow == FLOW_NEXT)
				is_plain &= follow_addresses(search, insn->plain.target, flow);
		}
	}
	vec_for_each(call, &body.tail_calls)
		is_plain &= !import_at(search->binary, call->target) &&
			    follow_call(search, call->target, 0, &search->choosers);
	return is_plain;
}

bool find_variants(const struct binary *binary, u64 resolver, address_list *variants)
{
	struct search search = {binary, .variants = variants};
	bool is_plain = true;

	vec_push(&search.choosers, resolver);
	for (size_t i = 0; is_plain && i < search.choosers.count; i++) {
		is_plain = i < MAX_HELPERS && follow_chooser(&search, search.choosers.items[i]) &&
			   variants->count <= MAX_VARIANTS;
		/* As a rule, what it calls only looks at the CPU. */
		if (!variants->count && i + 1 == search.choosers.count)
			vec_for_each(callee, &search.callees)
				add_address(&search.choosers, *callee, SIZE_MAX);
	}
	vec_deinit(&search.choosers);
	vec_deinit(&search.callees);
	map_deinit(&search.bound);
	pointers_deinit(&search.pointers);
	return is_plain && variants->count;
}
