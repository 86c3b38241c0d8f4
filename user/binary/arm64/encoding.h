/* The fields of A64 instructions, and the few forms that more than one file looks for. */
#pragma once

#include "base/bytes.h"

#define INSTRUCTION_SIZE 4
#define NEXT_INSTRUCTION_JUMP 0x14000001 /* b .+4 */

static inline u32 field(u32 word, unsigned low, unsigned width)
{
	return word >> low & ((1U << width) - 1);
}

static inline i64 signed_field(u32 word, unsigned low, unsigned width)
{
	return (i32)(word << (32 - low - width)) >> (32 - width);
}

static inline u32 destination_of(u32 word)
{
	return field(word, 0, 5);
}

static inline u32 base_of(u32 word)
{
	return field(word, 5, 5);
}

/* b or bl */
static inline bool is_far_jump(u32 word)
{
	return (word & 0x7c000000) == 0x14000000;
}

static inline u64 far_target(u32 word, u64 address)
{
	return address + signed_field(word, 0, 26) * INSTRUCTION_SIZE;
}

/* adr or adrp */
static inline bool takes_address(u32 word)
{
	return (word & 0x1f000000) == 0x10000000;
}

static inline u64 address_taken(u32 word, u64 address)
{
	u64 distance = signed_field(word, 5, 19) * 4 + field(word, 29, 2);

	return word >> 31 ? (address & ~0xfffULL) + (distance << 12) : address + distance;
}

/* add xD, xN, #constant */
static inline bool adds_constant(u32 word)
{
	return (word & 0xff800000) == 0x91000000;
}

static inline u32 constant_added(u32 word)
{
	return field(word, 10, 12) << 12 * field(word, 22, 1);
}

/* ldr or str xT, [xN, #offset] */
static inline bool loads_word(u32 word)
{
	return (word & 0xffc00000) == 0xf9400000;
}

static inline bool stores_word(u32 word)
{
	return (word & 0xffc00000) == 0xf9000000;
}

static inline u32 offset_of_word(u32 word)
{
	return field(word, 10, 12) * sizeof(u64);
}
