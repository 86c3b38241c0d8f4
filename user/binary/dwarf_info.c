#include "binary/dwarf_info.h"

#include <signal.h>
#include <sys/mman.h>

#include "base/interner.h"
#include "base/text.h"
#include "binary/cxx_names.h"

#define CLANG_C17 0x2c /* as DW_LANG_C11 */
#define MAX_UNPACKED_SIZE (2048 * MIB)
#define MAPPED_DISCOUNT 4     /* most of what is mapped is never looked at */
#define MAX_RANGES (16 * MIB) /* in one index; lists of ranges can be shared, and so multiply */

struct die_range {
	u64 start, end;
	Dwarf_Die die;
};

typedef VEC(struct die_range) die_index;

struct dwarf_handle {
	Elf *elf;
	Dwarf *dwarf;
};

/*
 * libdw finds a unit through .debug_aranges, which clang leaves out, and a function by scanning
 * its unit each time. So both are indexed here.
 */
struct dwarf_info {
	struct dwarf_handle own, shared;
	struct elf_file *shared_file;
	die_index units;
	struct map functions; /* a die_index for each unit read so far, by its offset */
	struct interner paths;
	const struct symbols *symbols;
	struct cxx_names cxx;
	struct read_budget *budget;
	bool has_read_all_units;
};

/* DWARF can take gigabytes, so it is mapped. If its owner cuts the file short, we read zeros. */
static void replace_lost_page(int signal_number, siginfo_t *info, void *context)
{
	uintptr_t page = (uintptr_t)info->si_addr & -(uintptr_t)getpagesize();

	if (info->si_code != BUS_ADRERR ||
	    mmap((void *)page, getpagesize(), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
		 -1, 0) == MAP_FAILED) {
		signal(signal_number, SIG_DFL);
		raise(signal_number);
	}
}

bool has_dwarf(const struct elf_file *file)
{
	return file &&
	       (elf_file_section(file, ".debug_info") || elf_file_section(file, ".zdebug_info"));
}

/* The locations of variables, and macros: large, often compressed, and seldom of use. */
static bool is_unneeded(const char *name, bool with_variables)
{
	return (!with_variables && starts_with(name, ".debug_loc")) ||
	       starts_with(name, ".debug_mac") || starts_with(name, ".debug_pub") ||
	       starts_with(name, ".debug_gnu_pub") || !strcmp(name, ".debug_frame") ||
	       !strcmp(name, ".debug_aranges");
}

/* libdw unpacks every section that it knows as it opens the file, so hide or refuse them first. */
static bool prepare_sections(Elf *elf, const struct elf_file *file, bool with_variables)
{
	u64 unpacked = 0, mapped = 0;

	for (size_t i = 0; i < file->sections.count; i++) {
		const char *name = file->sections.items[i].name;
		Elf_Scn *section = elf_getscn(elf, i);
		GElf_Chdr compression;
		GElf_Shdr header;

		if (!gelf_getshdr(section, &header))
			return false;
		/* Where they need no unpacking, the locations of variables cost nothing. */
		if (starts_with(name, ".debug_loc") && !with_variables &&
		    !(header.sh_flags & SHF_COMPRESSED))
			continue;
		if (is_unneeded(name, with_variables)) {
			header.sh_type = SHT_NOBITS;
			gelf_update_shdr(section, &header);
		} else if (header.sh_flags & SHF_COMPRESSED &&
			   gelf_getchdr(section, &compression)) {
			add_to(&unpacked, compression.ch_size);
		} else if (starts_with(name, ".zdebug")) {
			struct bytes start = elf_data_bytes(elf_rawdata(section, NULL));

			add_to(&unpacked, __builtin_bswap64(bytes_uint_at(start, 4, 8)));
		} else if (starts_with(name, ".debug")) {
			add_to(&mapped, header.sh_size);
		}
	}
	return unpacked <= MAX_UNPACKED_SIZE &&
	       read_budget_take(file->budget, unpacked + mapped / MAPPED_DISCOUNT);
}

static bool open_handle(struct dwarf_handle *handle, const struct elf_file *file,
			bool with_variables)
{
	struct sigaction action = {.sa_sigaction = replace_lost_page, .sa_flags = SA_SIGINFO};

	sigaction(SIGBUS, &action, NULL);
	handle->elf = file->fd >= 0 ? elf_begin(file->fd, ELF_C_READ_MMAP_PRIVATE, NULL) : NULL;
	if (handle->elf && prepare_sections(handle->elf, file, with_variables))
		handle->dwarf = dwarf_begin_elf(handle->elf, DWARF_C_READ, NULL);
	return handle->dwarf;
}

/* Opening reads all that is compressed and the start of each unit. Little of it is needed again. */
static void release_pages(const struct dwarf_handle *handle, const struct elf_file *file)
{
	size_t size = 0, page = getpagesize();
	char *image = handle->elf ? elf_rawfile(handle->elf, &size) : NULL;

	if (!image || (uintptr_t)image % page)
		return;
	vec_for_each(section, &file->sections) {
		u64 offset = min_u64(section->header.sh_offset, size);
		u64 start = align_up(offset, page);
		u64 end = min_u64(add_saturating(offset, section->header.sh_size), size) & -page;

		if (starts_with(section->name, ".debug") && start < end)
			madvise(image + start, end - start, MADV_DONTNEED);
	}
}

static void index_die(die_index *index, Dwarf_Die *die)
{
	Dwarf_Addr base, start, end;

	/* Linkers leave the functions that they dropped at address 0 or 1. */
	for (ptrdiff_t at = 0;
	     index->count < MAX_RANGES && (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		if (start > 1 && start < end)
			vec_push(index, {start, end, *die});
}

static Dwarf_Die *find_die(const die_index *index, u64 address)
{
	struct die_range *range = vec_range_at(index, address);

	return range ? &range->die : NULL;
}

/* Left alone, libdw would open whatever path the file names, even a device or a pipe. */
static bool attach_shared_part(struct dwarf_info *info, const struct elf_file *file,
			       struct debug_places places)
{
	if (!elf_file_section(file, ".gnu_debugaltlink"))
		return !elf_file_section(file, ".zgnu_debugaltlink");
	info->shared_file = find_shared_debug_file(file, places);
	if (!info->shared_file || elf_file_section(info->shared_file, ".gnu_debugaltlink") ||
	    !open_handle(&info->shared, info->shared_file, false))
		return false;
	dwarf_setalt(info->own.dwarf, info->shared.dwarf);
	return true;
}

struct dwarf_info *dwarf_info_create(const struct elf_file *file, const struct symbols *symbols,
				     struct debug_places places, bool with_variables)
{
	struct dwarf_info *info = NEW(struct dwarf_info);
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;

	if (!open_handle(&info->own, file, with_variables) ||
	    !attach_shared_part(info, file, places)) {
		dwarf_info_destroy(info);
		return NULL;
	}
	info->symbols = symbols;
	info->budget = file->budget;
	info->cxx.scopes.dwarf = info->own.dwarf;
	while (read_budget_take(file->budget, 0) &&
	       !dwarf_get_units(info->own.dwarf, unit, &unit, NULL, NULL, &die, NULL))
		if (die.addr)
			index_die(&info->units, &die);
	vec_sort(&info->units, compare_leading_u64);
	release_pages(&info->own, file);
	return info;
}

void dwarf_info_destroy(struct dwarf_info *info)
{
	if (!info)
		return;
	map_for_each_pointer(die_index, functions, &info->functions)
		vec_deinit(functions);
	map_destroy(&info->functions, free);
	vec_deinit(&info->units);
	interner_deinit(&info->paths);
	cxx_names_deinit(&info->cxx);
	dwarf_end(info->own.dwarf);
	dwarf_end(info->shared.dwarf);
	elf_end(info->own.elf);
	elf_end(info->shared.elf);
	elf_file_destroy(info->shared_file);
	free(info);
}

Dwarf *dwarf_info_handle(const struct dwarf_info *info)
{
	return info->own.dwarf;
}

size_t dwarf_info_units_read(const struct dwarf_info *info)
{
	return info->functions.count;
}

/* Code can be defined in a namespace, in a class, or in a class that is local to a function. */
static void index_functions(die_index *index, Dwarf_Die *scope, int depth, const void **furthest)
{
	Dwarf_Die child;

	for_each_new_child(&child, scope, furthest) {
		int tag = dwarf_tag(&child);

		if (tag == DW_TAG_subprogram)
			index_die(index, &child);
		if (depth < MAX_SCOPE_DEPTH &&
		    (tag == DW_TAG_subprogram || tag == DW_TAG_namespace || tag == DW_TAG_module ||
		     tag == DW_TAG_lexical_block || is_class_tag(tag)))
			index_functions(index, &child, depth + 1, furthest);
	}
}

static const die_index *functions_of(struct dwarf_info *info, Dwarf_Die *unit)
{
	die_index *functions = map_get_pointer(&info->functions, dwarf_dieoffset(unit));

	if (functions)
		return functions;
	functions = map_get_or_new(&info->functions, dwarf_dieoffset(unit), die_index);
	index_functions(functions, unit, 0, &(const void *){NULL});
	vec_sort(functions, compare_leading_u64);
	vec_for_each(function, functions) {
		const struct symbol *symbol = symbols_at(info->symbols, function->start);

		/* Where the linker has folded functions into one, the symbol may be that of any. */
		if (symbol && !symbol->has_aliases)
			cxx_names_add_symbol(&info->cxx, &function->die, symbol->name);
	}
	return functions;
}

Dwarf_Die *dwarf_info_function(struct dwarf_info *info, u64 address)
{
	Dwarf_Die *unit = info ? find_die(&info->units, address) : NULL;

	return unit ? find_die(functions_of(info, unit), address) : NULL;
}

const char *die_string(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

int die_language(Dwarf_Die *die, int otherwise)
{
	Dwarf_Die unit;
	int code = dwarf_diecu(die, &unit, NULL, NULL) ? dwarf_srclang(&unit) : otherwise;

	if (code == DW_LANG_C89 || code == DW_LANG_C99 || code == DW_LANG_C11 || code == CLANG_C17)
		return DW_LANG_C;
	if (code == DW_LANG_C_plus_plus_03 || code == DW_LANG_C_plus_plus_11 ||
	    code == DW_LANG_C_plus_plus_14)
		return DW_LANG_C_plus_plus;
	return code;
}

static const char *linkage_name(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(
		dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute)
			?: dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &attribute));
}

const char *die_mangled_name(Dwarf_Die *die)
{
	const char *name = linkage_name(die);

	return name && (starts_with(name, "_Z") || starts_with(name, "_R")) ? name : NULL;
}

/* After link-time optimization, a function's copies may be outside the unit that declares it. */
static void find_distant_symbols(struct dwarf_info *info, Dwarf_Die *function)
{
	Dwarf_Die declaration = die_declaration(function), unit;

	if (info->has_read_all_units || declaration.cu == function->cu ||
	    !dwarf_diecu(&declaration, &unit, NULL, NULL) ||
	    dwarf_tag(&unit) != DW_TAG_compile_unit)
		return;
	info->has_read_all_units = true;
	vec_for_each(range, &info->units)
		if (read_budget_take(info->budget, 0))
			functions_of(info, &range->die);
}

static const char *function_name(struct dwarf_info *info, Dwarf_Die *die)
{
	if (die_mangled_name(die) || !dwarf_diename(die))
		return linkage_name(die);

	Dwarf_Die declaration = die_declaration(die);
	int language = die_language(&declaration, DW_LANG_C);

	/* A unit that dwz has made, for what several share, has no language. */
	if (language != DW_LANG_C_plus_plus && language != -1)
		return dwarf_diename(die);
	find_distant_symbols(info, die);
	return cxx_function_name(&info->cxx, die);
}

/* Only an absolute directory is added: distributions replace theirs with a relative one. */
static const char *full_path(struct dwarf_info *info, Dwarf_Die *unit, const char *file)
{
	const char *directory = die_string(unit, DW_AT_comp_dir);

	if (!file || *file == '/' || !directory || *directory != '/')
		return file;

	auto_free char *path =
		xasprintf("%s/%s", directory, file + (starts_with(file, "./") ? 2 : 0));

	return interner_data(&info->paths, interner_add(&info->paths, path, strlen(path)));
}

const char *dwarf_info_declared_in(struct dwarf_info *info, Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word index;
	Dwarf_Half version;
	Dwarf_Die unit;

	/* libdw's own function takes file 0 for none, where DWARF 5 means the unit's own. */
	if (dwarf_formudata(dwarf_attr_integrate(die, DW_AT_decl_file, &attribute), &index) ||
	    !dwarf_cu_die(attribute.cu, &unit, &version, NULL, NULL, NULL, NULL, NULL) ||
	    (!index && version < 5) || dwarf_getsrcfiles(&unit, &files, NULL))
		return NULL;
	return full_path(info, &unit, dwarf_filesrc(files, index, NULL, NULL));
}

/* Finds the inlined call directly within `scope` that holds the address, through any blocks. */
static bool find_inlined_call(Dwarf_Die *scope, u64 address, Dwarf_Die *call, int depth,
			      const void **furthest)
{
	Dwarf_Die child;

	for_each_new_child(&child, scope, furthest) {
		int tag = dwarf_tag(&child);

		if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(&child, address) > 0) {
			*call = child;
			return true;
		}
		if (tag != DW_TAG_lexical_block || depth == MAX_SCOPE_DEPTH)
			continue;

		bool has_range =
			dwarf_hasattr(&child, DW_AT_low_pc) || dwarf_hasattr(&child, DW_AT_ranges);

		if ((!has_range || dwarf_haspc(&child, address) > 0) &&
		    find_inlined_call(&child, address, call, depth + 1, furthest))
			return true;
	}
	return false;
}

size_t die_calls_at(Dwarf_Die *function, u64 address, Dwarf_Die calls[MAX_INLINE_DEPTH])
{
	size_t depth = 1;

	calls[0] = *function;
	while (depth < MAX_INLINE_DEPTH &&
	       find_inlined_call(&calls[depth - 1], address, &calls[depth], 0,
				 &(const void *){NULL}))
		depth++;
	return depth;
}

bool dwarf_info_locate(struct dwarf_info *info, u64 address, struct source_frames *found)
{
	Dwarf_Die *unit = find_die(&info->units, address);

	if (!unit)
		return false;

	Dwarf_Die *function = find_die(functions_of(info, unit), address);
	Dwarf_Die scopes[MAX_INLINE_DEPTH];
	size_t depth = function ? die_calls_at(function, address, scopes) : 0;
	Dwarf_Line *row = dwarf_getsrc_die(unit, address);
	const char *file = dwarf_linesrc(row, NULL, NULL);
	Dwarf_Files *files = NULL;
	int line = 0;

	dwarf_lineno(row, &line);
	dwarf_getsrcfiles(unit, &files, NULL);
	found->count = 0;
	/* An inlined call says where it was called from, which is its caller's position. */
	for (; depth > 1; depth--) {
		Dwarf_Die *call = &scopes[depth - 1];

		found->frames[found->count++] = (struct source_frame){
			function_name(info, call), full_path(info, unit, file), line};
		file = dwarf_filesrc(files, die_number(call, DW_AT_call_file, SIZE_MAX), NULL,
				     NULL);
		line = (int)die_number(call, DW_AT_call_line, 0);
	}
	found->frames[found->count++] = (struct source_frame){
		function ? function_name(info, function) : NULL, full_path(info, unit, file), line};
	return true;
}
