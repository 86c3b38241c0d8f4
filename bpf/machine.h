/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A thread's registers as the kernel has saved them, and what its uprobes do to them. */
#pragma once

#include "common.h"

#include "abi/user_tasks.h"

enum processor_mode { MODE_KERNEL, MODE_USER, MODE_USER_32 };

#ifdef MACHINE_ARM64
#include "arm64.h"
#else
#include "x86_64.h"
#endif
