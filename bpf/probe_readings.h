/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Reads registers, memory and text at a probe, as its site says. */
#pragma once

#include "abi/probes.h"
#include "common.h"

#define MAX_READING_SIZE (sizeof(struct reading_result) + MAX_PROBE_TEXT)
#define PROBE_DATA_SIZE (sizeof(struct probe_counters) + MAX_SITE_READINGS * MAX_READING_SIZE)

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, MAX_PROBE_READINGS);
	__type(key, __u32);
	__type(value, struct reading);
} probe_readings SEC(".maps");

/* A record that is being put together. */
struct probe_draft {
	struct probe_record record;
	__u8 data[PROBE_DATA_SIZE];
	__u64 used; /* of `data` */
	__u64 registers[REGISTER_FS_BASE + 1];
};

/* Where the kernel lets the program sleep, this brings in a page that the target has not touched. */
static __always_inline bool read_paging_in(void *to, __u32 size, __u64 address)
{
	return !bpf_probe_read_user(to, size, (void *)address) ||
	       (settings.probes_sleep && !bpf_copy_from_user(to, size, (void *)address));
}

static __always_inline bool evaluate(const struct probe_draft *draft, struct operand operand,
				     __u64 *value)
{
	__u64 base = operand.base;

	*value = operand.offset;
	barrier_var(base);
	if (operand.kind == OPERAND_CONSTANT)
		return true;
	if (operand.kind == OPERAND_NONE || base > REGISTER_FS_BASE)
		return false;
	*value += draft->registers[base];
	return operand.kind == OPERAND_REGISTER || read_paging_in(value, sizeof(*value), *value);
}

/* Returns its size, with the NUL, or less than 1. It has room for one byte more than it takes. */
static __always_inline long read_string(__u8 *text, __u64 address)
{
	long size = bpf_probe_read_user_str(text, MAX_PROBE_TEXT, (void *)address);

	if (size > 0 || !settings.probes_sleep || !read_paging_in(text, 1, address))
		return size;
	size = bpf_probe_read_user_str(text, MAX_PROBE_TEXT, (void *)address);
	if (size > 0 || !read_paging_in(text, 1, address + MAX_PROBE_TEXT - 1))
		return size;
	return bpf_probe_read_user_str(text, MAX_PROBE_TEXT, (void *)address);
}

static __always_inline void read_text(const struct probe_draft *draft,
				      const struct reading *reading, struct reading_result *result)
{
	__u8 *text = (__u8 *)(result + 1);
	__u64 size, whole;

	if (reading->form != READ_SIZED_TEXT) {
		size = read_string(text, result->value) - 1;
		if (size >= MAX_PROBE_TEXT)
			return;
		whole = size;
		if (size == MAX_PROBE_TEXT - 1 && read_paging_in(text + size, 1, result->value + size))
			whole += !!text[size];
	} else {
		if (!evaluate(draft, reading->size, &whole))
			return;
		size = whole;
		barrier_var(size);
		if (size >= MAX_PROBE_TEXT)
			size = MAX_PROBE_TEXT - 1;
		if (size && !read_paging_in(text, size, result->value))
			return;
	}
	result->text_size = size;
	result->state = READING_HAS_TEXT | (whole > size ? READING_IS_CUT : 0);
}

VERIFIED_ONCE int append_reading(struct probe_draft *draft, __u32 index, __u32 site_flags)
{
	__u32 key = index;
	const struct reading *reading = bpf_map_lookup_elem(&probe_readings, &key);
	__u64 used = draft ? draft->used : PROBE_DATA_SIZE;

	barrier_var(used);
	if (!reading || !draft || used > PROBE_DATA_SIZE - MAX_READING_SIZE)
		return 0;

	struct reading_result *result = (void *)(draft->data + used);

	result->text_size = 0;
	result->state = evaluate(draft, reading->value, &result->value) ? 0 : READING_FAILED;
	if (!result->state && result->value && reading->form != READ_VALUE &&
	    (reading->form != READ_STRING_ONCE || !(site_flags & SITE_TOLD_ONCE)))
		read_text(draft, reading, result);
	draft->used = used + sizeof(*result) + ((result->text_size + 7) & ~7);
	return 0;
}
