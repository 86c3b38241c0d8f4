/* cmocka, with what it needs included first, and seeded random numbers for property tests. */
#pragma once

// clang-format off
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <cmocka.h>
// clang-format on

#include "base/common.h"

/* SplitMix64. */
static inline u64 random_next(u64 *state)
{
	u64 value = *state += 0x9e3779b97f4a7c15;

	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

static inline u64 random_below(u64 *state, u64 limit)
{
	return random_next(state) % limit;
}
