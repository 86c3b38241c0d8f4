/* What other features may use. */
#pragma once

#include "features/heap/analyzer.h"

/* For other decoders: what the process has allocated and not freed. False if that is not known. */
struct heap_decoder;
bool heap_in_use(const struct heap_decoder *decoder, u32 pid, u64 *bytes);
