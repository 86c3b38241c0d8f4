/* Files, lines and inlined calls from DWARF. Units are read when an address first needs them. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "binary/debug_file.h"
#include "binary/source_frame.h"
#include "binary/symbols.h"

#define MAX_SCOPE_DEPTH 256

struct dwarf_info;

bool has_dwarf(const struct elf_file *file);
/* NULL if it cannot be read. `file` and `symbols` must outlive the result. */
struct dwarf_info *dwarf_info_create(const struct elf_file *file, const struct symbols *symbols,
				     struct debug_places places, bool with_variables);
void dwarf_info_destroy(struct dwarf_info *info);

Dwarf *dwarf_info_handle(const struct dwarf_info *info);
size_t dwarf_info_units_read(const struct dwarf_info *info);

/* Names may be mangled, and the last frame may have none. False if the address is not described. */
bool dwarf_info_locate(struct dwarf_info *info, u64 address, struct source_frames *found);
/* The function that holds the address, or NULL. `info` may be NULL. */
Dwarf_Die *dwarf_info_function(struct dwarf_info *info, u64 address);
/* The whole path of the file that declares it, or NULL. */
const char *dwarf_info_declared_in(struct dwarf_info *info, Dwarf_Die *die);

/* The function, and then the inlined calls within it that hold the address. Returns how many. */
size_t die_calls_at(Dwarf_Die *function, u64 address, Dwarf_Die calls[MAX_INLINE_DEPTH]);
/* NULL if it has no such attribute of its own. `die` may be NULL. */
const char *die_string(Dwarf_Die *die, unsigned name);
/* The DW_LANG_* of its unit, with one for all versions of C and one for C++'s; else `otherwise`. */
int die_language(Dwarf_Die *die, int otherwise);
/* NULL if DWARF has none for it. */
const char *die_mangled_name(Dwarf_Die *die);

#define for_each_child(child, parent)                            \
	for (int status_ = dwarf_child(parent, child); !status_; \
	     status_ = dwarf_siblingof(child, child))

/*
 * For a recursive walk, with a `furthest` of NULL at its start. A damaged entry's sibling can be
 * one of its own descendants, and visiting those again would take exponential time.
 */
#define for_each_new_child(child, parent, furthest)                                               \
	for (int status_ = dwarf_child(parent, child); !status_ && die_advances(child, furthest); \
	     status_ = dwarf_siblingof(child, child))

static inline bool die_advances(const Dwarf_Die *die, const void **furthest)
{
	if ((uintptr_t)die->addr <= (uintptr_t)*furthest)
		return false;
	*furthest = die->addr;
	return true;
}

/* "" if it has none. */
static inline const char *die_name(Dwarf_Die *die)
{
	return dwarf_diename(die) ?: "";
}

/* Its `addr` is NULL for void. */
static inline Dwarf_Die die_type(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	Dwarf_Die type;

	return die->addr && dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute),
					      &type)
		       ? type
		       : (Dwarf_Die){0};
}

static inline bool is_class_tag(int tag)
{
	return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

static inline u64 die_number(Dwarf_Die *die, unsigned name, u64 otherwise)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) ? otherwise : value;
}

/* Moves to the entry that an attribute refers to, or returns false and stays. */
static inline bool die_follow(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Die target;

	if (!dwarf_formref_die(dwarf_attr(die, name, &attribute), &target))
		return false;
	*die = target;
	return true;
}
