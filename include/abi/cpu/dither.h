/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What BPF must know of user/features/cpu/dither.h. */
#pragma once

/* For so many samples that are due, the timers fire once more. */
#define SAMPLES_PER_SPARE 16
/* In periods. Beyond it, the CPU must have missed samples. */
#define LONGEST_INTERVAL 8
