#include "binary/value_type.h"

#include <fnmatch.h>

#define MAX_DEPTH 16
#define MAX_FIELDS 256
#define MAX_ENUMERATORS 1024
#define WORD sizeof(u64)

/* The scalars that a value is made of. */
struct flattening {
	const struct language_abi *language;
	size_t visited; /* types can nest so as to multiply */
	u64 integers, floats;
	u8 integer_words; /* a bit for each of the first two words that holds one */
	bool is_uncertain, needs_memory;
};

static bool bare_type_of(Dwarf_Die *holder, Dwarf_Die *type)
{
	*type = die_type(holder);
	return type->addr && !dwarf_peel_type(type, type);
}

static bool is_pointer(Dwarf_Die *type)
{
	int tag = dwarf_tag(type);

	return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
	       tag == DW_TAG_rvalue_reference_type || tag == DW_TAG_subroutine_type ||
	       tag == DW_TAG_unspecified_type;
}

static u64 size_of(Dwarf_Die *type)
{
	Dwarf_Word size;

	return is_pointer(type) ? WORD : dwarf_aggregate_size(type, &size) ? UINT64_MAX : size;
}

static void flatten(struct flattening *parts, Dwarf_Die *type, u64 offset, int depth);

/* C++ passes a class by reference if copying or destroying it runs code. Only clang says so. */
static void flatten_record(struct flattening *parts, Dwarf_Die *record, u64 offset, int depth)
{
	bool is_by_value = die_number(record, DW_AT_calling_convention, 0) == DW_CC_pass_by_value;
	Dwarf_Die child, type;

	parts->is_uncertain |= dwarf_hasattr(record, DW_AT_declaration) ||
			       (dwarf_hasattr(record, DW_AT_calling_convention) && !is_by_value);
	for_each_child(&child, record) {
		int tag = dwarf_tag(&child);
		u64 bits = die_number(&child, DW_AT_data_bit_offset, 0);
		u64 within = die_number(&child, DW_AT_data_member_location, bits / 8);

		parts->is_uncertain |= tag == DW_TAG_subprogram && !is_by_value;
		if ((tag == DW_TAG_member || tag == DW_TAG_inheritance) &&
		    !dwarf_hasattr(&child, DW_AT_declaration) && bare_type_of(&child, &type))
			flatten(parts, &type, offset + within, depth + 1);
	}
}

static void flatten_array(struct flattening *parts, Dwarf_Die *array, u64 offset, int depth)
{
	u64 size = size_of(array);
	Dwarf_Die element;

	if (!bare_type_of(array, &element) || !size_of(&element))
		return;
	parts->needs_memory |= parts->language->passes_by_field && size > size_of(&element);
	for (u64 at = 0; at < min_u64(size, 2 * WORD); add_to(&at, size_of(&element)))
		flatten(parts, &element, offset + at, depth + 1);
}

static void flatten(struct flattening *parts, Dwarf_Die *type, u64 offset, int depth)
{
	u64 encoding = die_number(type, DW_AT_encoding, 0), size = size_of(type);

	if (depth > MAX_DEPTH || ++parts->visited > MAX_FIELDS) {
		parts->is_uncertain = true;
	} else if (is_class_tag(dwarf_tag(type))) {
		flatten_record(parts, type, offset, depth);
	} else if (dwarf_tag(type) == DW_TAG_array_type && !dwarf_hasattr(type, DW_AT_GNU_vector)) {
		flatten_array(parts, type, offset, depth);
	} else if (encoding == DW_ATE_complex_float && parts->language->passes_by_field) {
		parts->floats += 2;
	} else {
		bool is_float = encoding == DW_ATE_float || encoding == DW_ATE_complex_float;

		/* Wide, packed and vector types each have rules of their own. */
		parts->is_uncertain |= !size || size > WORD || offset % size ||
				       dwarf_tag(type) == DW_TAG_array_type;
		parts->floats += is_float;
		parts->integers += !is_float;
		if (!is_float && offset < 2 * WORD)
			parts->integer_words |= 1 << offset / WORD;
	}
}

/* Unless each scalar gets a register, each word does, of at most two, as in System V. */
static void classify(struct value_type *type, Dwarf_Die *die, const struct language_abi *language)
{
	struct flattening parts = {language};

	flatten(&parts, die, 0, 0);
	type->is_placeable = !parts.is_uncertain && type->size != UINT64_MAX;
	if (language->passes_by_field) {
		type->is_in_memory = parts.needs_memory;
		type->integer_registers = parts.integers;
		type->float_registers = parts.floats;
		return;
	}
	/* Rust promises nothing, but treats scalars and pairs of them as C does. */
	type->is_placeable &= !language->has_unstable_abi || type->kind != VALUE_AGGREGATE;
	type->is_placeable |= type->kind == VALUE_SIZED_STRING;
	/* arm64 has rules of its own for floating-point members. */
	type->is_placeable &=
		!machine.passes_large_by_address || !parts.floats || type->kind != VALUE_AGGREGATE;
	type->is_in_memory = type->size > 2 * WORD;
	type->integer_registers = __builtin_popcount(parts.integer_words);
	if (parts.floats)
		type->float_registers = (type->size + WORD - 1) / WORD - type->integer_registers;
}

static enum value_kind kind_of_base(Dwarf_Die *type)
{
	switch (die_number(type, DW_AT_encoding, 0)) {
	case DW_ATE_signed:
		return VALUE_SIGNED;
	case DW_ATE_signed_char:
		return !strcmp(die_name(type), "char") ? VALUE_CHARACTER : VALUE_SIGNED;
	case DW_ATE_unsigned_char:
		return !strcmp(die_name(type), "char") ? VALUE_CHARACTER : VALUE_UNSIGNED;
	case DW_ATE_unsigned:
	case DW_ATE_UTF:
		return VALUE_UNSIGNED;
	case DW_ATE_boolean:
		return VALUE_BOOLEAN;
	case DW_ATE_float:
		return VALUE_FLOAT;
	default:
		return VALUE_OTHER;
	}
}

static enum value_kind kind_of_enumeration(struct value_type *type, Dwarf_Die *die)
{
	Dwarf_Die child, base;

	for_each_child(&child, die)
		if (dwarf_tag(&child) == DW_TAG_enumerator && dwarf_diename(&child) &&
		    type->enumerators.count < MAX_ENUMERATORS)
			vec_push(&type->enumerators, {die_number(&child, DW_AT_const_value, 0),
						      xasprintf("%.255s", dwarf_diename(&child))});
	return bare_type_of(die, &base) && die_number(&base, DW_AT_encoding, 0) == DW_ATE_signed
		       ? VALUE_SIGNED
		       : VALUE_UNSIGNED;
}

static enum value_kind kind_of_record(struct value_type *type, Dwarf_Die *die,
				      const struct language_abi *language)
{
	Dwarf_Die child, member;

	if (type->size != 2 * WORD || fnmatch(language->string_type, die_name(die), 0))
		return VALUE_AGGREGATE;
	for_each_child(&child, die)
		if (dwarf_tag(&child) == DW_TAG_member && bare_type_of(&child, &member) &&
		    is_pointer(&member))
			type->has_size_first = die_number(&child, DW_AT_data_member_location, 0);
	return VALUE_SIZED_STRING;
}

static enum value_kind kind_of(struct value_type *type, Dwarf_Die *die,
			       const struct language_abi *language)
{
	Dwarf_Die target;

	if (is_class_tag(dwarf_tag(die)))
		return kind_of_record(type, die, language);
	if (dwarf_tag(die) == DW_TAG_pointer_type && language->has_c_strings &&
	    bare_type_of(die, &target) && !strcmp(die_name(&target), "char"))
		return VALUE_STRING;
	if (is_pointer(die))
		return VALUE_POINTER;
	if (type->size > WORD || !type->size)
		return VALUE_OTHER;
	return dwarf_tag(die) == DW_TAG_enumeration_type ? kind_of_enumeration(type, die)
							 : kind_of_base(die);
}

bool value_type_init(struct value_type *type, Dwarf_Die *holder,
		     const struct language_abi *language)
{
	Dwarf_Die die;

	*type = (struct value_type){0};
	if (!bare_type_of(holder, &die))
		return false;
	type->size = size_of(&die);
	type->kind = kind_of(type, &die, language);
	classify(type, &die, language);
	return true;
}

void value_type_deinit(struct value_type *type)
{
	vec_for_each(enumerator, &type->enumerators)
		free(enumerator->name);
	vec_deinit(&type->enumerators);
}
