/* The custom-labels ABI of Polar Signals. */
#include "model/runtime.h"
#include "features/labels/hooks.h"

#define SET_SYMBOL "custom_labels_current_set"
#define VERSION_SYMBOL "custom_labels_abi_version"

static void find(struct label_search *search)
{
	const struct elf_file *file = search->file;
	GElf_Sym symbol, abi;

	/* profbpf.h defines it weakly, to point to the labels that have been found already. */
	if (!find_symbol(file, SET_SYMBOL, &symbol) ||
	    (search->has_own_set && GELF_ST_BIND(symbol.st_info) == STB_WEAK))
		return;

	/* A file that only uses the variable does not say. */
	bool has_version = find_symbol(file, VERSION_SYMBOL, &abi) && abi.st_shndx != SHN_UNDEF;
	u32 version = has_version ? elf_file_uint(file, abi.st_value, sizeof(u32)) : 1;

	if (version == 1)
		add_label_symbol(search, SET_SYMBOL, &symbol, LABELS_POLAR);
	else if (!search->detection->refusal)
		search->detection->refusal =
			xasprintf("it has version %u of the custom-labels ABI, not 1", version);
}

static const struct label_hooks labels = {"the Polar Signals ABI", find};

const struct runtime polar_runtime = {.name = "polar", .hooks = {{&labels_feature, &labels}}};
