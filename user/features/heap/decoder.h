/* What other features' decoders can ask of this one's. */
#pragma once

#include "model/feature.h"

extern const struct feature heap_feature;

struct heap_decoder;

/* The bytes that the process has allocated and not freed. False if that is not known. */
bool heap_in_use(const struct heap_decoder *decoder, u32 pid, u64 *bytes);
