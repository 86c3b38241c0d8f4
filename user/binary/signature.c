#include "binary/signature.h"

#define WORD ((i32)sizeof(u64))
#define MAX_STACK_ARGUMENTS (64 * KIB)
#define MAX_PACK_DEPTH 4

static const struct language_abi c_family = {0, &machine.c_parameters, &machine.c_results,
					     "basic_string_view<char,*", .has_c_strings = true};
static const struct language_abi rust = {0, &machine.c_parameters, &machine.c_results, "&str",
					 .has_unstable_abi = true};
static const struct operand nowhere;

/* Assigns registers and stack slots in order, until a value's location is uncertain. */
struct assignment {
	const struct convention *convention;
	size_t integers, floats;
	u64 stack;
	bool is_uncertain;
};

struct parser {
	struct signature *signature;
	Dwarf_Die *function;
	u64 entry;
	const struct language_abi *language;
	struct assignment parameters, results;
};

static struct operand in_register(u8 number)
{
	return (struct operand){OPERAND_REGISTER, number};
}

static struct operand on_stack(u64 from_first)
{
	return (struct operand){OPERAND_MEMORY, REGISTER_SP,
				(i32)from_first + WORD + PROBE_CFA_FROM_SP};
}

static void set_places(struct typed_value *value, struct operand first, struct operand second)
{
	bool is_pair = value->type.kind == VALUE_SIZED_STRING;

	if (is_pair && !second.kind)
		return;
	value->place = value->type.has_size_first ? second : first;
	if (is_pair)
		value->size_place = value->type.has_size_first ? first : second;
}

static void assign(const struct language_abi *language, struct assignment *next,
		   struct typed_value *value)
{
	bool is_by_address = machine.passes_large_by_address && !language->passes_by_field;
	const struct convention *convention = next->convention;
	const struct value_type *type = &value->type;
	const u8 *registers = convention->integers + next->integers;

	next->is_uncertain |= !type->is_placeable || type->size > MAX_STACK_ARGUMENTS;
	if (next->is_uncertain)
		return;
	if (type->is_in_memory && is_by_address) {
		next->is_uncertain = next->integers++ == convention->integer_count;
		return;
	}
	if (type->is_in_memory ||
	    next->integers + type->integer_registers > convention->integer_count ||
	    next->floats + type->float_registers > convention->float_count) {
		if (convention == &machine.c_parameters)
			set_places(value, on_stack(next->stack), on_stack(next->stack + WORD));
		next->stack += align_up(type->size, WORD);
		/* arm64 also leaves unused the registers that did not suffice. */
		next->is_uncertain |= is_by_address && type->size > WORD;
		return;
	}
	if (type->integer_registers)
		set_places(value, in_register(registers[0]),
			   type->integer_registers == 2 ? in_register(registers[1]) : nowhere);
	next->integers += type->integer_registers;
	next->floats += type->float_registers;
}

static struct operand register_of(const Dwarf_Op *operation)
{
	for (size_t i = 0; i < machine.c_parameters.integer_count; i++)
		if (operation->atom == DW_OP_reg0 + machine.c_parameters.integers[i])
			return in_register(machine.c_parameters.integers[i]);
	return nowhere;
}

static struct operand constant_of(Dwarf_Die *parameter)
{
	u64 value = die_number(parameter, DW_AT_const_value, UINT64_MAX);

	return value <= INT32_MAX ? (struct operand){OPERAND_CONSTANT, .offset = (i32)value}
				  : nowhere;
}

/*
 * Optimized code says where each parameter comes in, which holds whatever the convention.
 * Unoptimized code says only where it is stored afterwards, and then the convention's place stands.
 */
static void locate(const struct parser *parser, Dwarf_Die *parameter, struct typed_value *value)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *operations = NULL;
	size_t count = 0;

	if (parameter && dwarf_attr(parameter, DW_AT_location, &attribute))
		dwarf_getlocation_addr(&attribute, parser->entry, &operations, &count, 1);
	if (!count) /* its callers need not pass what it does not use */
		value->place = parameter && value->type.kind < VALUE_FLOAT ? constant_of(parameter)
									   : nowhere;
	else if (count == 1 && register_of(operations).kind)
		set_places(value, register_of(operations), nowhere);
	else if (count == 4 && operations[1].atom == DW_OP_piece && register_of(operations).kind)
		set_places(value, register_of(operations), register_of(operations + 2));
}

/* A function that is also inlined lists its parameters once, and its own copy refers to those. */
static bool find_copy(Dwarf_Die *scope, Dwarf_Die *original, Dwarf_Die *copy, int depth)
{
	Dwarf_Die child;

	for_each_child(&child, scope) {
		Dwarf_Die origin = child;

		die_follow(&origin, DW_AT_abstract_origin);
		if (child.addr == original->addr || origin.addr == original->addr) {
			*copy = child;
			return true;
		}
		if (dwarf_tag(&child) == DW_TAG_GNU_formal_parameter_pack &&
		    depth < MAX_PACK_DEPTH && find_copy(&child, original, copy, depth + 1))
			return true;
	}
	return false;
}

static bool is_result_parameter(Dwarf_Die *parameter)
{
	Dwarf_Attribute attribute;
	bool is_result = false;

	dwarf_formflag(dwarf_attr_integrate(parameter, DW_AT_variable_parameter, &attribute),
		       &is_result);
	return is_result;
}

static void add_parameter(struct parser *parser, Dwarf_Die *parameter)
{
	bool is_result = parser->language->lists_results && is_result_parameter(parameter);
	struct signature *signature = parser->signature;
	value_list *values = is_result ? &signature->results : &signature->parameters;
	const char *name = dwarf_diename(parameter);
	struct typed_value value = {0};
	Dwarf_Die copy;

	/* Some results are listed twice. */
	if (is_result && name && vec_find(old, values, old->name && !strcmp(old->name, name)))
		return;
	if (values->count == MAX_SITE_TEXTS) {
		signature->has_more |= !is_result;
		return;
	}
	value.name = name ? xasprintf("%.255s", name) : NULL;
	value_type_init(&value.type, parameter, parser->language);
	assign(parser->language, is_result ? &parser->results : &parser->parameters, &value);
	if (!parser->language->lists_results)
		locate(parser, find_copy(parser->function, parameter, &copy, 0) ? &copy : NULL,
		       &value);
	vec_push(values, value);
}

static void add_parameters(struct parser *parser, Dwarf_Die *scope, int depth)
{
	Dwarf_Die child;

	for_each_child(&child, scope) {
		int tag = dwarf_tag(&child);

		if (tag == DW_TAG_formal_parameter)
			add_parameter(parser, &child);
		else if (tag == DW_TAG_GNU_formal_parameter_pack && depth < MAX_PACK_DEPTH)
			add_parameters(parser, &child, depth + 1);
		parser->signature->has_more |= tag == DW_TAG_unspecified_parameters;
	}
}

static void add_result(struct parser *parser)
{
	struct typed_value value = {0};

	if (!value_type_init(&value.type, parser->function, parser->language))
		return;
	assign(parser->language, &parser->results, &value);
	/* A large result is written to an address that comes before all parameters. */
	parser->parameters.integers = value.type.is_in_memory && !machine.passes_large_by_address;
	parser->parameters.is_uncertain |=
		!value.type.is_placeable &&
		(!value.type.is_in_memory || value.type.kind != VALUE_AGGREGATE);
	vec_push(&parser->signature->results, value);
}

/* NULL if it is unknown. */
static const struct language_abi *language_of(Dwarf_Die *function)
{
	int code = die_language(function, -1);

	for_each_toolchain(toolchain)
		if (toolchain->language && toolchain->language->dwarf_code == code)
			return toolchain->language;
	if (code == DW_LANG_C || code == DW_LANG_C_plus_plus)
		return &c_family;
	return code == DW_LANG_Rust ? &rust : NULL;
}

static void read_function(struct parser *parser, bool is_clone)
{
	const struct language_abi *language = parser->language;
	Dwarf_Die *function = parser->function, origin = *function;
	bool is_irregular =
		is_clone ||
		(language->generic_mark && strstr(die_name(function), language->generic_mark)) ||
		die_number(function, DW_AT_calling_convention, DW_CC_normal) != DW_CC_normal;

	parser->parameters =
		(struct assignment){language->parameters, .is_uncertain = is_irregular};
	parser->results = (struct assignment){language->results, .is_uncertain = is_irregular};
	if (!language->lists_results) {
		add_result(parser);
		die_follow(&origin, DW_AT_abstract_origin);
	}
	add_parameters(parser, &origin, 0);
}

static void list_registers(value_list *values, const struct convention *convention, size_t count)
{
	for (size_t i = 0; i < count; i++)
		vec_push(values, {xstrdup(machine.register_names[convention->integers[i]]),
				  {VALUE_POINTER, WORD},
				  in_register(convention->integers[i])});
}

void signature_init(struct signature *signature, struct dwarf_info *dwarf, u64 entry,
		    const struct toolchain *toolchain, bool is_clone)
{
	Dwarf_Die *function = dwarf_info_function(dwarf, entry);
	const struct language_abi *language = function ? language_of(function) : NULL;

	*signature = (struct signature){0};
	if (language) {
		read_function(&(struct parser){signature, function, entry, language}, is_clone);
		return;
	}
	language = toolchain->language ?: &c_family;
	list_registers(&signature->parameters, language->parameters,
		       machine.c_parameters.integer_count);
	list_registers(&signature->results, &machine.c_results, 1);
}

static void values_deinit(value_list *values)
{
	vec_for_each(value, values) {
		free(value->name);
		value_type_deinit(&value->type);
	}
	vec_deinit(values);
}

void signature_deinit(struct signature *signature)
{
	values_deinit(&signature->parameters);
	values_deinit(&signature->results);
}
