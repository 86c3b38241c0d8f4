/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The registers and conventions of the machine that profbpf is built for, under common names. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#define ABI_INLINE static inline __attribute__((always_inline))

#ifdef MACHINE_ARM64
#include "abi/arm64/machine.h"
#else
#include "abi/x86_64/machine.h"
#endif
