/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Where the kernel and Go save the registers of code that they interrupt, on x86-64. */
#pragma once

/* Offsets in the kernel's struct ucontext. */
#define UCONTEXT_ALT_STACK 16
#define UCONTEXT_R14 88
#define UCONTEXT_BP 120
#define UCONTEXT_SP 160
#define UCONTEXT_PC 168

/* Offsets in Go's runtime.g, the same from Go 1.18 on. */
#define GO_G_STACK_HIGH 8
#define GO_G_M 48
#define GO_G_SCHED_SP 56
#define GO_G_SCHED_PC 64

/* m.curg is at one of these two, which is all that BPF can know without the program's tables. */
#define GO_M_CURG_FIRST 184
#define GO_M_CURG_LAST 192
