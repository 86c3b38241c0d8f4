/* Finds code in a running process, by the symbols or the Go table of what it has mapped. */
#pragma once

#include "binary/rules.h"
#include "os/procfs.h"

/* The address of the first one with that name, which is mangled; 0 if there is none so far. */
u64 locate_function(u32 tid, const char *name);
/* The mapping of code that holds the address. */
struct address_range locate_mapping(u32 tid, u64 address);
