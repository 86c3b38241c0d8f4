/* Names for code that no symbol table lists, but that a jump leads to or from. */
#pragma once

#include "binary/symbols.h"

/* Adds `NAME@plt` for each PLT entry. `symbols` must be sorted, and is again afterwards. */
void name_plt_entries(struct symbols *symbols, const struct elf_file *file);
/* An exported function of the vDSO may be one jump to the real one, which then gets its name. */
void name_jump_targets(struct symbols *symbols, const struct elf_file *file);
