/* Files, lines and inlined calls from DWARF. Units are read when an address first needs them. */
#pragma once

#include "binary/debug_file.h"
#include "binary/source_frame.h"

struct dwarf_info;

bool has_dwarf(const struct elf_file *file);
/* NULL if it cannot be read. `file` must outlive the result. */
struct dwarf_info *dwarf_info_create(const struct elf_file *file, struct debug_places places);
void dwarf_info_destroy(struct dwarf_info *info);

size_t dwarf_info_units_read(const struct dwarf_info *info);

/* Names may be mangled, and the last frame may have none. False if the address is not described. */
bool dwarf_info_locate(struct dwarf_info *info, u64 address, struct source_frames *found);
