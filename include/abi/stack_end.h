/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Why unwinding stopped. Recordings store these numbers, so they never change. */
#pragma once

enum stack_end {
	STACK_END_UNKNOWN = 0, /* to the unwinder: it has not stopped */
	STACK_COMPLETE = 1,
	STACK_TOO_DEEP = 2,
	STACK_NO_UNWIND_DATA = 3,
	STACK_UNKNOWN_CODE = 4,
	STACK_UNREADABLE = 5,
	STACK_UNSUPPORTED_RULE = 6,
	STACK_CODE_REPLACED = 7,
	STACK_NO_USER_STACK = 8,
	STACK_32_BIT = 9,
	STACK_RING_FULL = 10,
	STACK_WOKE_EARLY = 11,
	STACK_FILE_NOT_READ = 12,
	STACK_RUNTIME_NOT_READ = 13, /* a language names it: model/language.h */
	STACK_TRIMMED = 14,	     /* afterwards, for the memory cap */
	STACK_FELL_BEHIND = 15,
	STACK_HELD_UP = 16,
	STACK_END_LIMIT,
};
