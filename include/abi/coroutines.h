/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The probes that tell BPF when a thread runs a coroutine: see bpf/sources/coroutines. */
#pragma once

#include "abi/probes.h"

#define SITE_BEGINS_RUN (1 << 16) /* as every span does */
#define SITE_ENDS_RUN (1 << 17)
