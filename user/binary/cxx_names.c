#include "binary/cxx_names.h"

#include "base/text.h"
#include "binary/demangle.h"

#define MAX_STEPS 100000 /* for one name, as entries can refer to each other in any way */
#define FIRST_GCC_NUMBERING_BY_SIGNATURE 13
#define CALL_OPERATOR "operator()"

void cxx_names_deinit(struct cxx_names *names)
{
	die_scopes_deinit(&names->scopes);
	map_deinit(&names->symbols);
	map_deinit(&names->numbers);
	map_deinit(&names->spellings);
	map_deinit(&names->ambiguous);
	interner_deinit(&names->texts);
}

void cxx_names_add_symbol(struct cxx_names *names, Dwarf_Die *function, const char *symbol)
{
	if (starts_with(symbol, "_Z") && !die_mangled_name(function))
		map_put_pointer(&names->symbols, declaration_key(function), symbol);
}

static const char *symbol_of(const struct cxx_names *names, Dwarf_Die *function)
{
	return die_mangled_name(function)
		       ?: map_get_pointer(&names->symbols, declaration_key(function));
}

static const char *qualified_name(struct cxx_names *names, Dwarf_Die *die);

/* A lambda's class has no name, and a call operator that the compiler wrote. */
static bool find_call_operator(Dwarf_Die *type, Dwarf_Die *call)
{
	if (dwarf_diename(type))
		return false;
	for_each_child(call, type)
		if (starts_with(die_name(call), CALL_OPERATOR) &&
		    dwarf_hasattr(call, DW_AT_artificial))
			return true;
	return false;
}

/* The 2 of "load()::{lambda(int)#2}::operator()"; 0 if there is no symbol. */
static u64 number_in_symbol(const struct cxx_names *names, Dwarf_Die *call)
{
	auto_buffer struct buffer storage = {0};
	const char *symbol = symbol_of(names, call);
	const char *name = symbol ? demangle(symbol, &storage) : "";
	const char *mark = memrchr(name, '#', name_without_arguments(name, strlen(name)));

	return mark ? strtoul(mark + 1, NULL, 10) : 0;
}

static bool numbers_by_signature(Dwarf_Die *die)
{
	Dwarf_Die unit;
	const char *producer = die_string(dwarf_diecu(die, &unit, NULL, NULL), DW_AT_producer);
	unsigned major;

	// NOLINTNEXTLINE(cert-err34-c): any number will do
	return producer && sscanf(producer, "GNU %*s %4u", &major) == 1 &&
	       major >= FIRST_GCC_NUMBERING_BY_SIGNATURE;
}

static int compare_positions(const void *left, const void *right)
{
	Dwarf_Die *a = (Dwarf_Die *)left, *b = (Dwarf_Die *)right;

	return COMPARE(die_number(a, DW_AT_decl_line, 0), die_number(b, DW_AT_decl_line, 0))
		       ?: COMPARE(die_number(a, DW_AT_decl_column, 0),
				  die_number(b, DW_AT_decl_column, 0))
				  ?: COMPARE(die_key(a), die_key(b));
}

/*
 * They are numbered in source order. A lambda that is never used may be missing from DWARF, so
 * the count goes on from the number in any symbol: no two lambdas may get the same.
 */
static void number_classes(struct cxx_names *names, Dwarf_Die *scope)
{
	bool is_by_signature = numbers_by_signature(scope);
	SCOPED(interner) kinds = {0};
	auto_map struct map counts = {0};
	auto_vec die_list members = {0};
	Dwarf_Die call;

	list_scope(scope, &members);
	vec_sort(&members, compare_positions);
	/* Mark all first, as a lambda's parameter can be another lambda of this scope. */
	vec_for_each(type, &members)
		if (is_class_tag(dwarf_tag(type)) && !dwarf_diename(type))
			map_put(&names->numbers, die_key(type), 1);
	vec_for_each(type, &members) {
		if (!map_get(&names->numbers, die_key(type)))
			continue;

		auto_buffer struct buffer kind = {0};
		bool is_lambda = find_call_operator(type, &call);

		buffer_text(&kind, is_lambda ? "lambda" : "other");
		if (is_lambda && is_by_signature)
			spell_lambda_parameters(&names->speller, &kind, &call);

		u32 id = interner_add(&kinds, kind.data, kind.size);
		u64 number = (is_lambda ? number_in_symbol(names, &call) : 0)
				     ?: map_get(&counts, id) + 1;

		map_put(&counts, id, number ?: 1);
		map_put(&names->numbers, die_key(type), number ?: 1);
	}
}

/* The typedef that names a class, or the variable that a lambda initializes. */
static const char *name_of_user(Dwarf_Die *scope, Dwarf_Die *type, bool is_lambda)
{
	Dwarf_Die member;

	for_each_child(&member, scope) {
		Dwarf_Die member_type = member;

		if (dwarf_tag(&member) != (is_lambda ? DW_TAG_variable : DW_TAG_typedef) ||
		    !die_follow(&member_type, DW_AT_type))
			continue;
		if (dwarf_tag(&member_type) == DW_TAG_const_type)
			die_follow(&member_type, DW_AT_type);
		if (die_key(&member_type) == die_key(type))
			return dwarf_diename(&member);
	}
	return NULL;
}

static void spell_unnamed_type(struct cxx_names *names, struct buffer *out, Dwarf_Die *type,
			       Dwarf_Die *scope)
{
	Dwarf_Die call;
	bool is_lambda = find_call_operator(type, &call);
	bool is_local_lambda = is_lambda && dwarf_tag(scope) == DW_TAG_subprogram;
	const char *user = is_local_lambda ? NULL : name_of_user(scope, type, is_lambda);

	if (user && !is_lambda) {
		buffer_text(out, user);
		return;
	}
	if (user)
		buffer_format(out, "%s::", user);
	else if (!map_get(&names->numbers, die_key(type)))
		number_classes(names, scope);
	buffer_text(out, is_lambda ? "{lambda" : "{unnamed type");
	if (is_lambda)
		spell_lambda_parameters(&names->speller, out, &call);
	buffer_format(out, "#%" PRIu64 "}", user ? 1 : map_get(&names->numbers, die_key(type)) ?: 1);
}

/* Any method's symbol holds the whole name of its class. */
static bool spell_by_method(const struct cxx_names *names, struct buffer *out, Dwarf_Die *type)
{
	auto_buffer struct buffer storage = {0};
	Dwarf_Die method;

	for_each_child(&method, type) {
		const char *symbol =
			dwarf_tag(&method) == DW_TAG_subprogram ? symbol_of(names, &method) : NULL;

		if (!symbol)
			continue;

		const char *whole = demangle(symbol, &storage);
		auto_free char *ending = xasprintf("::%s", die_name(&method));

		if (ends_with(whole, ending)) {
			buffer_append(out, whole, strlen(whole) - strlen(ending));
			return true;
		}
	}
	return false;
}

/* Any other function that other files can call has a mangled name. */
static bool has_c_linkage(Dwarf_Die *function, Dwarf_Die *scope)
{
	return dwarf_hasattr(function, DW_AT_external) && !is_class_tag(dwarf_tag(scope)) &&
	       !strchr(die_name(function), '<');
}

/* As the scope of its local names, it has parameters, which distinguish overloads. */
static void spell_enclosing_function(struct cxx_names *names, struct buffer *out,
				     Dwarf_Die *function)
{
	auto_buffer struct buffer storage = {0};
	const char *symbol = symbol_of(names, function);
	Dwarf_Die declaration = die_declaration(function);

	if (symbol) {
		buffer_text(out, demangle_with_parameters(symbol, &storage));
		return;
	}

	Dwarf_Die scope = die_scope_of(&names->scopes, &declaration);

	buffer_text(out, qualified_name(names, &declaration));
	if (!has_c_linkage(&declaration, &scope))
		spell_parameters(&names->speller, out, &declaration);
}

/* The compiler gives one name to all of a function's lambdas that take the same parameters. */
static void append_ordinal(struct buffer *out, Dwarf_Die *die, Dwarf_Die *scope)
{
	const char *name = dwarf_diename(die);
	size_t number = 1;
	Dwarf_Die other;

	if (!strstr(name, "<lambda("))
		return;
	for_each_child(&other, scope) {
		if (die_key(&other) == die_key(die))
			break;
		number += !strcmp(die_name(&other), name);
	}
	if (number > 1)
		buffer_format(out, "#%zu", number);
}

/* A class that has only a typedef's name has that in mangled form, if other files can use it. */
static bool spell_by_linkage(struct buffer *out, Dwarf_Die *type)
{
	auto_buffer struct buffer storage = {0};
	const char *mangled = die_string(type, DW_AT_linkage_name);

	if (!mangled || *mangled == '<')
		return false;

	auto_free char *symbol = xasprintf("_Z%s", mangled);

	buffer_text(out, demangle(symbol, &storage));
	return true;
}

static void spell_declaration(struct cxx_names *names, struct buffer *out, Dwarf_Die *die)
{
	int tag = dwarf_tag(die);

	if (is_class_tag(tag) && (spell_by_method(names, out, die) || spell_by_linkage(out, die)))
		return;

	Dwarf_Die scope = die_scope_of(&names->scopes, die);
	int scope_tag = dwarf_tag(&scope);

	if (scope_tag == DW_TAG_subprogram)
		spell_enclosing_function(names, out, &scope);
	else if ((scope_tag == DW_TAG_namespace || is_class_tag(scope_tag)) &&
		 !(tag == DW_TAG_subprogram && has_c_linkage(die, &scope)))
		buffer_text(out, qualified_name(names, &scope));
	if (out->size)
		buffer_text(out, "::");
	if (tag == DW_TAG_namespace)
		buffer_text(out, dwarf_diename(die) ?: "(anonymous namespace)");
	else if (!dwarf_diename(die))
		spell_unnamed_type(names, out, die, &scope);
	else if (!spell_own_name(&names->speller, out, die))
		append_ordinal(out, die, &scope);
}

static const char *qualified_name(struct cxx_names *names, Dwarf_Die *die)
{
	Dwarf_Die declaration = die_declaration(die);
	const char *name = map_get_pointer(&names->spellings, die_key(&declaration));
	auto_buffer struct buffer text = {0};

	if (name || !speller_enter(&names->speller, &text))
		return name ?: "?";
	spell_declaration(names, &text, &declaration);
	speller_leave(&names->speller);
	name = interner_data(&names->texts, interner_add(&names->texts, buffer_string(&text),
							 min_u64(text.size, MAX_DEMANGLED_SIZE)));
	map_put_pointer(&names->spellings, die_key(&declaration), name);
	return name;
}

static const char *name_type(struct cxx_speller *speller, Dwarf_Die *type)
{
	return qualified_name(container_of(speller, struct cxx_names, speller), type);
}

/* With -g1 or -gline-tables-only, a unit has no types, and all its functions stand at its top. */
static void find_ambiguous(struct cxx_names *names, Dwarf_Die *unit)
{
	SCOPED(interner) seen = {0};
	auto_map struct map first = {0}; /* by name */
	Dwarf_Die child;

	map_put(&names->ambiguous, die_key(unit), true);
	for_each_child(&child, unit)
		if (dwarf_tag(&child) != DW_TAG_subprogram && dwarf_tag(&child) != DW_TAG_variable)
			return;
	for_each_child(&child, unit) {
		const char *name = die_string(&child, DW_AT_name);

		if (!name || dwarf_tag(&child) != DW_TAG_subprogram ||
		    !dwarf_hasattr(&child, DW_AT_inline))
			continue;

		u32 id = interner_add(&seen, name, strlen(name));

		if (map_get(&first, id))
			map_put(&names->ambiguous, map_get(&first, id), true);
		if (map_get(&first, id) || starts_with(name, CALL_OPERATOR))
			map_put(&names->ambiguous, die_key(&child), true);
		map_put(&first, id, die_key(&child));
	}
}

/* Where it is defined or, as that is often left out too, where it is called. */
static const char *name_by_position(struct cxx_names *names, Dwarf_Die *call,
				    Dwarf_Die *declaration)
{
	bool has_line = dwarf_hasattr(declaration, DW_AT_decl_line);
	Dwarf_Die *die = has_line ? declaration : call, unit;
	u64 file = die_number(die, has_line ? DW_AT_decl_file : DW_AT_call_file, SIZE_MAX);
	u64 line = die_number(die, has_line ? DW_AT_decl_line : DW_AT_call_line, 0);
	auto_buffer struct buffer name = {0};
	Dwarf_Files *files = NULL;

	dwarf_getsrcfiles(dwarf_diecu(die, &unit, NULL, NULL), &files, NULL);
	buffer_format(&name, "%.4096s (%s%.255s:%" PRIu64, dwarf_diename(call),
		      has_line ? "" : "called at ",
		      path_basename(dwarf_filesrc(files, file, NULL, NULL) ?: "?"), line);
	if (dwarf_hasattr(die, DW_AT_call_column))
		buffer_format(&name, ":%" PRIu64, die_number(die, DW_AT_call_column, 0));
	buffer_text(&name, ")");
	return interner_data(&names->texts, interner_add(&names->texts, name.data, name.size));
}

const char *cxx_function_name(struct cxx_names *names, Dwarf_Die *function)
{
	Dwarf_Die declaration = die_declaration(function), unit;

	if (symbol_of(names, function))
		return symbol_of(names, function);
	names->speller = (struct cxx_speller){name_type, MAX_STEPS};
	if (dwarf_diecu(&declaration, &unit, NULL, NULL) &&
	    !map_get(&names->ambiguous, die_key(&unit)))
		find_ambiguous(names, &unit);
	return map_get(&names->ambiguous, die_key(&declaration))
		       ? name_by_position(names, function, &declaration)
		       : qualified_name(names, function);
}
