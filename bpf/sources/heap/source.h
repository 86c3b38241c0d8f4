/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Allocations, by probes or by the growth of resident memory. */
#pragma once

#include "sources/heap/allocators.h"
#include "sources/heap/growth.h"

static const struct probe_hooks heap_hooks = {.on_trap = note_allocator_return,
					      .is_wanted = follow_allocator};
