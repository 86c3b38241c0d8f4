#include "binary/cxx_spelling.h"

#include "base/text.h"
#include "binary/demangle.h"

#define MAX_DEPTH 96
#define MAX_WRAPPERS 32 /* typedefs and qualifiers around one type */
#define CONST " const"
#define GENERIC_PARAMETER "auto:"

static const struct base_type {
	const char *in_dwarf, *demangled;
	const char *suffix; /* of a literal; one of another type gets a cast */
} base_types[] = {
	{"int", "int", ""},
	{"unsigned int", "unsigned int", "u"},
	{"long int", "long", "l"},
	{"long unsigned int", "unsigned long", "ul"},
	{"long long int", "long long", "ll"},
	{"long long unsigned int", "unsigned long long", "ull"},
	{"short int", "short"},
	{"short unsigned int", "unsigned short"},
	{"__int128 unsigned", "unsigned __int128"},
};

bool speller_enter(struct cxx_speller *speller, const struct buffer *out)
{
	if (!speller->steps_left || speller->depth == MAX_DEPTH || out->size > MAX_DEMANGLED_SIZE)
		return false;
	speller->steps_left--;
	speller->depth++;
	return true;
}

void speller_leave(struct cxx_speller *speller)
{
	speller->depth--;
}

static struct base_type base_type_of(Dwarf_Die *type)
{
	const char *name = dwarf_diename(type) ?: "?";

	for (size_t i = 0; i < ARRAY_SIZE(base_types); i++)
		if (!strcmp(base_types[i].in_dwarf, name))
			return base_types[i];
	return (struct base_type){name, name};
}

static int tag_of(Dwarf_Die *type)
{
	return type->addr ? dwarf_tag(type) : 0;
}

static Dwarf_Die unqualified(Dwarf_Die type)
{
	for (int i = 0, tag; i < MAX_WRAPPERS; i++) {
		tag = tag_of(&type);
		if (tag != DW_TAG_typedef && tag != DW_TAG_const_type &&
		    tag != DW_TAG_volatile_type && tag != DW_TAG_restrict_type)
			break;
		type = die_type(&type);
	}
	return type;
}

/* What a pointer or a qualifier adds to the type within it; NULL for any other type. */
static const char *declarator_of(int tag)
{
	static const char *const declarators[] = {
		[DW_TAG_typedef] = "",
		[DW_TAG_restrict_type] = "",
		[DW_TAG_const_type] = CONST,
		[DW_TAG_volatile_type] = " volatile",
		[DW_TAG_pointer_type] = "*",
		[DW_TAG_reference_type] = "&",
		[DW_TAG_rvalue_reference_type] = "&&",
	};

	return (size_t)tag < ARRAY_SIZE(declarators) ? declarators[tag] : NULL;
}

static void spell_bounds(struct buffer *out, Dwarf_Die *array)
{
	Dwarf_Die range;

	buffer_text(out, " ");
	for_each_child(&range, array) {
		u64 count = die_number(&range, DW_AT_upper_bound, UINT64_MAX) + 1;

		buffer_format(out, count ? "[%" PRIu64 "]" : "[]", count);
	}
}

/* `declarator` is what the types around this one have made so far, such as " const*". */
static void spell_type(struct cxx_speller *speller, struct buffer *out, Dwarf_Die type,
		       const char *declarator)
{
	auto_buffer struct buffer longer = {0};
	int tag = tag_of(&type);
	const char *mark = declarator_of(tag);

	if (strlen(declarator) > MAX_DEMANGLED_SIZE || !speller_enter(speller, out))
		return;
	if (mark) {
		buffer_format(&longer, "%s%s",
			      *mark == ' ' && starts_with(declarator, mark) ? "" : mark,
			      declarator);
	} else if (tag == DW_TAG_ptr_to_member_type) {
		Dwarf_Die owner = type;

		die_follow(&owner, DW_AT_containing_type);
		buffer_format(&longer, " %s::*%s", speller->name_type(speller, &owner), declarator);
	} else if (tag == DW_TAG_subroutine_type || tag == DW_TAG_array_type) {
		if (*declarator)
			buffer_format(&longer, " (%s)", declarator + (*declarator == ' '));
		if (tag == DW_TAG_array_type) {
			spell_bounds(&longer, &type);
		} else {
			buffer_text(&longer, *declarator ? "" : " ");
			spell_parameters(speller, &longer, &type);
		}
	} else {
		bool is_scoped = is_class_tag(tag) || tag == DW_TAG_enumeration_type;

		buffer_format(out, "%s%s",
			      !tag	  ? "void"
			      : is_scoped ? speller->name_type(speller, &type)
					  : base_type_of(&type).demangled,
			      declarator);
		speller_leave(speller);
		return;
	}
	spell_type(speller, out, die_type(&type), buffer_string(&longer));
	speller_leave(speller);
}

/* The children that have one of two tags, with the packs among them opened. */
static void list_children(Dwarf_Die *parent, int tag, int other_tag, int pack_tag, die_list *list)
{
	Dwarf_Die child;

	for_each_child(&child, parent) {
		int child_tag = dwarf_tag(&child);

		if (child_tag == tag || child_tag == other_tag)
			vec_push(list, child);
		else if (pack_tag && child_tag == pack_tag)
			list_children(&child, tag, other_tag, 0, list);
	}
}

static void list_arguments(Dwarf_Die *template, die_list *list)
{
	list_children(template, DW_TAG_template_type_parameter, DW_TAG_template_value_parameter,
		      DW_TAG_GNU_template_parameter_pack, list);

	size_t half = list->count / 2;

	/* g++ lists those of a generic lambda twice. */
	if (half && !strcmp(dwarf_diename(list->items) ?: "?", die_name(&list->items[half])))
		list->count = half;
}

/* DWARF has only the type that `auto` stood for. Returns false if this parameter is of another. */
static bool spell_generic(struct buffer *out, Dwarf_Die type, Dwarf_Die *argument, size_t number)
{
	auto_buffer struct buffer marks = {0};
	Dwarf_Die deduced = die_type(argument);
	bool is_forwarded = tag_of(&deduced) == DW_TAG_reference_type;

	for (int i = 0; die_key(&type) != die_key(&deduced); i++, type = die_type(&type)) {
		const char *mark = declarator_of(tag_of(&type));

		if (!mark || i == MAX_WRAPPERS)
			return false;

		auto_free char *outer = xstrdup(buffer_string(&marks));

		marks.size = 0;
		buffer_format(&marks, "%s%s", mark, outer);
	}
	buffer_format(out, GENERIC_PARAMETER "%zu%s", number,
		      is_forwarded ? "&&" : buffer_string(&marks));
	return true;
}

/* Returns whether it is a const method. */
static bool spell_list(struct cxx_speller *speller, struct buffer *out, Dwarf_Die *function,
		       const die_list *generics)
{
	auto_vec die_list parameters = {0};
	size_t written = 0, generic = 0;
	bool is_const = false, is_variadic = false;

	list_children(function, DW_TAG_formal_parameter, DW_TAG_unspecified_parameters,
		      DW_TAG_GNU_formal_parameter_pack, &parameters);
	buffer_text(out, "(");
	vec_for_each(parameter, &parameters) {
		Dwarf_Die type = unqualified(die_type(parameter)), target = die_type(&type);

		if (dwarf_hasattr(parameter, DW_AT_artificial)) {
			is_const |= tag_of(&target) == DW_TAG_const_type;
		} else if (dwarf_tag(parameter) == DW_TAG_unspecified_parameters) {
			is_variadic = true;
		} else {
			buffer_text(out, written++ ? ", " : "");
			if (generic < generics->count &&
			    spell_generic(out, type, &generics->items[generic], generic + 1))
				generic++;
			else
				spell_type(speller, out, type, "");
		}
	}
	buffer_text(out, !is_variadic ? ")" : written ? ", ...)" : "...)");
	return is_const;
}

void spell_parameters(struct cxx_speller *speller, struct buffer *out, Dwarf_Die *function)
{
	if (spell_list(speller, out, function, &(die_list){0}))
		buffer_text(out, CONST);
}

void spell_lambda_parameters(struct cxx_speller *speller, struct buffer *out, Dwarf_Die *call)
{
	auto_vec die_list generics = {0};

	list_arguments(call, &generics);
	spell_list(speller, out, call, &generics);
}

/* False if it is no integer. */
static bool spell_value(struct cxx_speller *speller, struct buffer *out, Dwarf_Die *argument)
{
	Dwarf_Die type = unqualified(die_type(argument));
	Dwarf_Attribute attribute;
	Dwarf_Word value;

	if (!type.addr || !dwarf_attr(argument, DW_AT_const_value, &attribute) ||
	    dwarf_formudata(&attribute, &value))
		return false;

	const char *suffix = base_type_of(&type).suffix;
	bool is_signed = dwarf_whatform(&attribute) == DW_FORM_sdata;

	if (die_number(&type, DW_AT_encoding, 0) == DW_ATE_boolean) {
		buffer_text(out, value ? "true" : "false");
		return true;
	}
	if (!suffix) {
		buffer_text(out, "(");
		spell_type(speller, out, type, "");
		buffer_text(out, ")");
	}
	buffer_format(out, is_signed ? "%" PRId64 "%s" : "%" PRIu64 "%s", value, suffix ?: "");
	return true;
}

/* False if DWARF has fewer than `count` of them, or one that cannot be spelled. */
static bool spell_arguments(struct cxx_speller *speller, struct buffer *out, Dwarf_Die *template,
			    size_t count)
{
	auto_vec die_list arguments = {0};

	list_arguments(template, &arguments);

	bool is_whole = arguments.count >= count;

	buffer_text(out, ends_with(buffer_string(out), "<") ? " <" : "<");
	for (size_t i = 0; is_whole && i < arguments.count; i++) {
		buffer_text(out, i ? ", " : "");
		if (dwarf_tag(&arguments.items[i]) == DW_TAG_template_type_parameter)
			spell_type(speller, out, die_type(&arguments.items[i]), "");
		else
			is_whole = spell_value(speller, out, &arguments.items[i]);
	}
	buffer_text(out, ends_with(buffer_string(out), ">") ? " >" : ">");
	return is_whole;
}

size_t name_without_arguments(const char *name, size_t size)
{
	size_t depth = 0;

	for (size_t at = size; at-- && (depth || name[at] == '>');) {
		depth += name[at] == '>';
		if (name[at] == '<' && !--depth)
			return at - (at && name[at - 1] == ' ');
	}
	return size;
}

/* In a list such as "<int, map<int, char> >". */
static size_t count_arguments(const char *list)
{
	size_t count = !strstr(list, "<>") || strlen(list) > strlen(" <>"), depth = 0;

	for (; *list; list++) {
		depth += *list == '<' || *list == '(';
		depth -= *list == '>' || *list == ')';
		count += depth == 1 && *list == ',';
	}
	return count;
}

bool spell_own_name(struct cxx_speller *speller, struct buffer *out, Dwarf_Die *die)
{
	const char *name = dwarf_diename(die);
	size_t size = strnlen(name, MAX_DEMANGLED_SIZE), start = out->size;
	size_t bare = !strcmp(name, "operator<=>") ? size : name_without_arguments(name, size);

	buffer_append(out, name, bare);
	if (bare == size || spell_arguments(speller, out, die, count_arguments(name + bare)))
		return true;
	out->size = start;
	buffer_append(out, name, size);
	return false;
}
