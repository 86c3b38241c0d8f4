/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The probes that tell BPF when a thread runs a coroutine: see bpf/sources/coroutines. */
#pragma once

#include "abi/probes.h"

#define SITE_BEGINS_RUN (1 << 16) /* as every span does */
#define SITE_ENDS_RUN (1 << 17)
/* For a coroutine that waits on a native stack. Its hits get a `stack`. */
#define SITE_TAKES_CHAIN (SITE_TAKES_STACK | SITE_STACK_IS_CHAIN)

#define MAX_CHAIN_WORDS 256

/* The size of a fetch arg that reads an await chain: see bpf/sources/coroutines/chains.h. */
// clang-format off
#define CHAIN_OF(reader, first_word) {OPERAND_TABLE, reader, first_word}
// clang-format on
