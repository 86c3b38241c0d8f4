/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Where Go keeps a goroutine's stack and its saved registers. */
#pragma once

/* Offsets in Go's runtime.g, the same from Go 1.18 on. */
#define GO_G_STACK_HIGH 8
#define GO_G_M 48
#define GO_G_SCHED_SP 56
#define GO_G_SCHED_PC 64

/* m.curg is at one of these two, which is all that BPF can know without the program's tables. */
#define GO_M_CURG_FIRST 184
#define GO_M_CURG_LAST 192
