/* What a DWARF type means for showing a value, and for where a calling convention puts it. */
#pragma once

#include "binary/dwarf_info.h"
#include "binary/toolchain.h"

enum value_kind {
	VALUE_OTHER,
	VALUE_SIGNED,
	VALUE_UNSIGNED,
	VALUE_BOOLEAN,
	VALUE_CHARACTER,
	VALUE_FLOAT,
	VALUE_POINTER,
	VALUE_STRING,	    /* a pointer to text that ends in a NUL */
	VALUE_SIZED_STRING, /* a pointer and a size, as in Rust and std::string_view */
	VALUE_AGGREGATE,
};

struct enumerator {
	u64 value;
	char *name;
};

struct value_type {
	enum value_kind kind;
	u64 size;
	bool has_size_first; /* of a sized string */
	VEC(struct enumerator) enumerators;

	bool is_placeable; /* the members below are known */
	bool is_in_memory;
	u64 integer_registers, float_registers;
};

/* The type of a parameter, or of a function's result. False if it has none. */
bool value_type_init(struct value_type *type, Dwarf_Die *holder,
		     const struct language_abi *language);
void value_type_deinit(struct value_type *type);
