#include "binary/inlining.h"
#include "features/calls/plan.h"

/* Of .debug_info. The run waits for this, so a large one is searched in part, or not at all. */
#define MAX_SIZE_TO_SEARCH (64 * MIB)
#define MAX_SIZE_TO_UNPACK (16 * MIB) /* which is about as much */

static void add_name(void *context, const char *name)
{
	interner_add(context, name, strlen(name));
}

static void mark_by_table(struct plan *plan, const struct binary *binary)
{
	struct interner inlined = {0};

	binary->toolchain->visit_inlined(binary->functions, add_name, &inlined);
	vec_for_each(target, &plan->targets)
		(*target)->is_also_inlined = !(*target)->refusal &&
					     interner_find(&inlined, (*target)->name,
							   strlen((*target)->name)) != NOT_INTERNED;
	interner_deinit(&inlined);
}

static void mark_by_dwarf(struct plan *plan, struct binary *binary)
{
	const struct elf_section *section =
		elf_file_section(binary->debug ?: binary->elf, ".debug_info");

	if (!section || (section->header.sh_flags & SHF_COMPRESSED &&
			 section->header.sh_size > MAX_SIZE_TO_UNPACK))
		return;

	struct dwarf_info *dwarf = binary_dwarf(binary);
	struct inlining_search search = {dwarf, section->header.sh_size <= MAX_SIZE_TO_SEARCH};

	vec_for_each(target, &plan->targets)
		if (dwarf && !(*target)->refusal)
			(*target)->is_also_inlined |= is_also_inlined(&search, (*target)->address);
	inlining_search_deinit(&search);
}

void mark_inlined_targets(struct plan *plan, struct binary *binary)
{
	if (binary->functions && plan->targets.count)
		mark_by_table(plan, binary);
	else if (plan->targets.count)
		mark_by_dwarf(plan, binary);
}
