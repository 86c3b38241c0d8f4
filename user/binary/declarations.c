#include "binary/declarations.h"

#include "base/text.h"

#define MAX_WRAPPERS 6
#define MAX_SEARCHED_TYPES 256

static struct source_frame declaration_of(struct dwarf_info *info, Dwarf_Die *die)
{
	int line = 0;

	dwarf_decl_line(die, &line);
	return (struct source_frame){dwarf_diename(die), dwarf_info_declared_in(info, die),
				     line > 0 ? line : 0};
}

struct source_frame function_declaration(struct dwarf_info *info, u64 address)
{
	Dwarf_Die *function = dwarf_info_function(info, address);
	struct source_frame source =
		function ? declaration_of(info, function) : (struct source_frame){0};
	struct source_frames found;

	/* A generated function is declared nowhere, but its first instruction has a line. */
	if (function && !source.file && dwarf_info_locate(info, address, &found)) {
		source.file = found.frames[found.count - 1].file;
		source.line = found.frames[found.count - 1].line;
	}
	return source;
}

static bool find_child(Dwarf_Die *parent, int tag, Dwarf_Die *child)
{
	for_each_child(child, parent)
		if (dwarf_tag(child) == tag)
			return true;
	return false;
}

/* From a function, a wrapper such as Pin<Box<T>> or a pointer, to the type within. */
static bool unwrap(Dwarf_Die *die)
{
	Dwarf_Die parameter;

	if (!find_child(die, DW_TAG_template_type_parameter, &parameter))
		return die_follow(die, dwarf_tag(die) == DW_TAG_subprogram ? DW_AT_abstract_origin
									   : DW_AT_type);
	*die = parameter;
	return die_follow(die, DW_AT_type);
}

/* The state is an enum, whose first variant is for before it has started. */
static bool is_async_state(Dwarf_Die *type, Dwarf_Die *unstarted)
{
	Dwarf_Die variants, variant;

	return starts_with(die_name(type), "{async_") &&
	       find_child(type, DW_TAG_variant_part, &variants) &&
	       find_child(&variants, DW_TAG_variant, &variant) &&
	       find_child(&variant, DW_TAG_member, unstarted);
}

struct source_frame future_declaration(struct dwarf_info *info, u64 address)
{
	Dwarf_Die *function = dwarf_info_function(info, address);
	Dwarf_Die die = function ? *function : (Dwarf_Die){0}, member;

	for (int i = 0; function && i < MAX_WRAPPERS && unwrap(&die); i++)
		if (is_async_state(&die, &member))
			return declaration_of(info, &member);
	return (struct source_frame){0};
}

static bool find_call(struct dwarf_info *info, u64 address, const char *prefix, Dwarf_Die *found)
{
	Dwarf_Die *function = dwarf_info_function(info, address), calls[MAX_INLINE_DEPTH];
	size_t count = function ? die_calls_at(function, address, calls) : 0;

	while (count && (prefix ? !starts_with(die_name(&calls[count - 1]), prefix) : count > 1))
		count--;
	if (count)
		*found = calls[count - 1];
	return count;
}

const char *call_name_at(struct dwarf_info *info, u64 address, const char *prefix)
{
	Dwarf_Die call;

	return find_call(info, address, prefix, &call) ? dwarf_diename(&call) : NULL;
}

struct source_frame wrapped_future_declaration(struct dwarf_info *info, u64 address,
					       const char *prefix, const char *skipped)
{
	Dwarf_Die queue[MAX_SEARCHED_TYPES], child;
	size_t count = find_call(info, address, prefix, queue);

	for (size_t i = 0; i < count; i++) {
		Dwarf_Die die = queue[i];
		bool is_closure = starts_with(die_name(&die), "{closure");

		if (is_async_state(&die, &child)) {
			struct source_frame found = declaration_of(info, &child);

			if (found.file && !strstr(found.file, skipped))
				return found;
		}
		for_each_child(&child, &die)
			if (count < MAX_SEARCHED_TYPES &&
			    (dwarf_tag(&child) == DW_TAG_template_type_parameter ||
			     (is_closure && dwarf_tag(&child) == DW_TAG_member)))
				queue[count++] = child;
		if (count < MAX_SEARCHED_TYPES &&
		    (dwarf_tag(&die) == DW_TAG_subprogram ||
				     dwarf_tag(&die) == DW_TAG_inlined_subroutine
			     ? die_follow(&die, DW_AT_abstract_origin) ||
				       die_follow(&die, DW_AT_specification)
			     : die_follow(&die, DW_AT_type)))
			queue[count++] = die;
	}
	return (struct source_frame){0};
}

/* The poll takes a Pin<&mut FUTURE>. */
static bool describe_state(struct inlined_poll *poll, Dwarf_Die *function)
{
	Dwarf_Die die, member, variants;

	if (!find_child(function, DW_TAG_formal_parameter, &die))
		return false;
	for (int i = 0; !is_async_state(&die, &member); i++)
		if (i == MAX_WRAPPERS || !unwrap(&die))
			return false;
	if (!find_child(&die, DW_TAG_variant_part, &variants) ||
	    !find_child(&variants, DW_TAG_member, &member))
		return false;
	poll->state_offset = die_number(&member, DW_AT_data_member_location, 0);
	return true;
}

bool inlined_poll_init(struct inlined_poll *poll, struct dwarf_info *info, Dwarf_Die *copy)
{
	Dwarf_Die function = *copy;
	Dwarf_Addr base, start, end;

	*poll = (struct inlined_poll){*copy};
	if (!die_follow(&function, DW_AT_abstract_origin) || !describe_state(poll, &function))
		return false;
	poll->definition = declaration_of(info, &function);
	for (ptrdiff_t at = 0; (at = dwarf_ranges(copy, at, &base, &start, &end)) > 0;)
		vec_push(&poll->ranges, {start, end});
	return true;
}
