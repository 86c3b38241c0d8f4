/*
 * Mutates files that are full of offsets. After an insertion most of such a file would go unread,
 * so it is mostly edited in place. Damage adds up, until no input of the corpus gets as far as its
 * seed did, so most of it is often undone.
 */
#pragma once

#include "base/buffer.h"

#define EDIT_SIZE 16
#define BYTES_PER_EDIT 2048
#define EDITS_PER_RESIZING 32
#define SPARED_DIVISOR 8
#define MAX_SEEDS 64

size_t LLVMFuzzerCustomMutator(u8 *data, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerMutate(u8 *data, size_t size, size_t max_size);

static VEC(struct buffer) seeds;
static bool has_mutated;

/* Call it with each input: those before the first mutation are the seeds. */
static inline void remember_if_seed(const u8 *data, size_t size)
{
	if (has_mutated || seeds.count == MAX_SEEDS)
		return;
	vec_push(&seeds, {0});
	buffer_append(vec_last(&seeds), data, size);
}

/* Makes all but one stretch as it is in the seed of that size. */
static inline void repair(u8 *data, size_t size, unsigned *random)
{
	size_t start = rand_r(random) % size, end = min_u64(start + size / SPARED_DIVISOR, size);

	vec_for_each(seed, &seeds) {
		if (seed->size != size)
			continue;
		memcpy(data, seed->data, start);
		memcpy(data + end, seed->data + end, size - end);
		return;
	}
}

size_t LLVMFuzzerCustomMutator(u8 *data, size_t size, size_t max_size, unsigned seed)
{
	has_mutated = true;
	if (size < EDIT_SIZE || rand_r(&seed) % EDITS_PER_RESIZING == 0)
		return LLVMFuzzerMutate(data, size, max_size);
	if (rand_r(&seed) % 2)
		repair(data, size, &seed);
	for (size_t edits = 1 + rand_r(&seed) % (1 + size / BYTES_PER_EDIT); edits; edits--)
		LLVMFuzzerMutate(data + rand_r(&seed) % (size - EDIT_SIZE + 1), EDIT_SIZE,
				 EDIT_SIZE);
	return size;
}
