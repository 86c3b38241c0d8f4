/* The custom-labels ABI of Polar Signals. */
#include "model/runtime.h"
#include "features/labels/hooks.h"

#define SET_SYMBOL "custom_labels_current_set"
#define VERSION_SYMBOL "custom_labels_abi_version"

/* A file that only uses the variable does not say. */
static u32 version_of(const struct elf_file *file)
{
	GElf_Sym symbol;

	if (!find_symbol(file, VERSION_SYMBOL, &symbol) || symbol.st_shndx == SHN_UNDEF)
		return 1;
	return elf_file_uint(file, symbol.st_value, sizeof(u32));
}

static void find(struct label_search *search)
{
	GElf_Sym symbol;

	/* profbpf.h defines it weakly, to point to the labels that have been found already. */
	if (!find_symbol(search->file, SET_SYMBOL, &symbol) ||
	    (search->has_own_set && GELF_ST_BIND(symbol.st_info) == STB_WEAK))
		return;

	u32 version = version_of(search->file);

	if (version == 1)
		add_label_symbol(search, SET_SYMBOL, &symbol, LABELS_POLAR);
	else if (!search->detection->refusal)
		search->detection->refusal =
			xasprintf("it has version %u of the custom-labels ABI, not 1", version);
}

static const struct label_hooks labels = {"the Polar Signals ABI", find};

const struct runtime polar_runtime = {
	.name = "polar",
	.hooks = {{&labels_feature, &labels}},
};
