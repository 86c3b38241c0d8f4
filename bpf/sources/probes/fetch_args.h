/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Reads registers, memory and text at a probe, as its site says. */
#pragma once

#include "abi/probes.h"
#include "capture/ring.h"
#include "sources/probes/hooks.h"

#define DESCRIBED_SLOTS 4096
#define DESCRIBED_EPOCH_SHIFT 31 /* about two seconds */
#define MAX_ARG_SIZE (sizeof(struct fetch_result) + MAX_PROBE_TEXT)
#define PROBE_DATA_SIZE (sizeof(struct probe_counters) + MAX_SITE_TEXTS * MAX_ARG_SIZE)
#define OWN_FORM_SIZE 2624 /* the rest is for the fetch args before it */

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct fetch_arg);
} probe_args SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} probe_words SEC(".maps");

/* A record that is being put together. */
struct pending_record {
	__u64 is_taken;
	__u64 began_at;
	__u32 needs, site_flags;
	struct probe_record record;
	__u8 data[PROBE_DATA_SIZE];
	__u64 used;    /* of `data` */
	__u64 missing; /* an address that could not be read, or 0 */
	__u64 paged_in;
	__u64 described; /* the key of what its fetch args describe, or 0 */
	__u64 registers[REGISTER_LIMIT];
	__u64 count; /* of the fetch args that have been taken */
};

static __always_inline bool read_noting(struct pending_record *pending, void *to, __u32 size,
					__u64 address)
{
	bool is_read = !bpf_probe_read_user(to, size, (void *)address);

	pending->missing = is_read ? pending->missing : address;
	return is_read;
}

static __always_inline bool evaluate(struct pending_record *pending, struct operand operand,
				     __u64 *value)
{
	__u64 base = operand.base;

	*value = operand.offset;
	barrier_var(base);
	if (operand.kind == OPERAND_CONSTANT)
		return true;
	if (operand.kind == OPERAND_NONE || base >= REGISTER_LIMIT)
		return false;
	if (base >= REGISTER_CARRIED && !pending->registers[base])
		return false;
	*value += pending->registers[base];
	return operand.kind == OPERAND_REGISTER ||
	       read_noting(pending, value, sizeof(*value), *value);
}

/* Returns their size. */
static __always_inline __u64 read_frames(__u64 *addresses, __u64 frame)
{
	__u64 count = 0;

	/* Each read leaves the next frame's pointer in the place before its address. */
	for (; count < MAX_READ_FRAMES && frame; count++) {
		if (bpf_probe_read_user(&addresses[count], 2 * sizeof(__u64), (void *)frame))
			break;
		frame = addresses[count];
		addresses[count] = addresses[count + 1];
	}
	return count * sizeof(__u64);
}

/*
 * What has been described: a hash, and in the low bits the time within its epoch. What has lost its
 * slot is only described again. So is all, in each epoch and window, and after a loss.
 */
__u64 described_values[DESCRIBED_SLOTS] = {};

static __always_inline __u64 moment_of(const struct probe_record *record)
{
	return record->header.time % (1ULL << DESCRIBED_EPOCH_SHIFT);
}

static __always_inline __u64 description_of(__u64 key, const struct probe_record *record)
{
	return key >> DESCRIBED_EPOCH_SHIFT << DESCRIBED_EPOCH_SHIFT | moment_of(record);
}

static __always_inline bool is_left_out(struct pending_record *pending, const struct fetch_arg *arg,
					__u64 position)
{
	const struct probe_record *record = &pending->record;

	if (!position)
		pending->described = 0;
	if (arg->skipped_when >> (record->cfa & 15) & 1)
		return true;
	if (!arg->describes)
		return false;

	__u64 epoch = record->header.time >> DESCRIBED_EPOCH_SHIFT;
	__u64 key = mix(mix(0, record->header.pid + (shared.probe_control.window << 32)),
			epoch + ((record->drops + shared.sending_epoch) << 32));

	for (__u64 back = 1; back <= MAX_DESCRIBED; back++)
		key = mix(key, pending->registers[REGISTER_RESULTS + position - back] *
				       (back <= arg->describes));

	/* A thread that was preempted cannot rely on a later hit: user space reads by time. */
	if (description_of(key, record) - described_values[key % DESCRIBED_SLOTS] <=
	    moment_of(record))
		return true;
	pending->described = key;
	return false;
}

/* Only once the record is sent, as other threads' hits overtake one that sleeps. */
VERIFIED_ONCE int note_descriptions(const struct pending_record *pending)
{
	if (pending && pending->count && pending->described)
		described_values[pending->described % DESCRIBED_SLOTS] =
			description_of(pending->described, &pending->record);
	return 0;
}

static __always_inline void read_text(struct pending_record *pending, const struct fetch_arg *arg,
				      struct fetch_result *result)
{
	__u8 *text = (__u8 *)(result + 1);
	__u64 size, whole;

	if (arg->form == READ_BYTES) {
		whole = size = MAX_PROBE_TEXT - 1;
		if (!read_noting(pending, text, MAX_PROBE_TEXT - 1, result->value))
			return;
	} else if (arg->form == READ_FRAMES) {
		whole = size = read_frames((__u64 *)text, result->value);
	} else if (arg->form != READ_SIZED_TEXT && arg->form != READ_BITS) {
		size = bpf_probe_read_user_str(text, MAX_PROBE_TEXT, (void *)result->value) - 1;
		if (size >= MAX_PROBE_TEXT) {
			pending->missing = result->value;
			return;
		}
		whole = size;
		if (size == MAX_PROBE_TEXT - 1 &&
		    read_noting(pending, text + size, 1, result->value + size))
			whole += !!text[size];
	} else {
		if (!evaluate(pending, arg->size, &whole))
			return;
		if (arg->form == READ_BITS)
			whole = ((__u16)whole + 7) / 8;
		size = whole;
		barrier_var(size);
		if (size >= MAX_PROBE_TEXT)
			size = MAX_PROBE_TEXT - 1;
		if (size && !read_noting(pending, text, size, result->value))
			return;
	}
	result->text_size = size;
	result->state = FETCH_HAS_TEXT | (whole > size ? FETCH_IS_CUT : 0);
}

static __always_inline void read_own_form(struct pending_record *pending,
					  const struct fetch_arg *arg, __u64 used, __u64 position)
{
	__u64 previous = pending->registers[REGISTER_RESULTS + position - 1] * !!position;

	barrier_var(used);
	if (used > PROBE_DATA_SIZE - OWN_FORM_SIZE)
		return;
	for_each_hook(hooks, read_own_form)
		(*hooks)->read_own_form((void *)(pending->data + used), arg->size, previous);
}

/* Returns whether to go on. */
VERIFIED_ONCE int append_arg(struct pending_record *pending, __u32 index, __u32 site_flags)
{
	__u32 key = index;
	const struct fetch_arg *arg = bpf_map_lookup_elem(&probe_args, &key);
	__u64 used = pending ? pending->used : PROBE_DATA_SIZE;

	barrier_var(used);
	if (!arg || !pending || used > PROBE_DATA_SIZE - MAX_ARG_SIZE)
		return 0;

	__u64 position = pending->count;

	barrier_var(position);
	pending->missing = 0;
	if (position >= MAX_SITE_ARGS || is_left_out(pending, arg, position))
		return 0;

	struct fetch_result *result = (void *)(pending->data + used);

	result->text_size = 0;
	result->state = evaluate(pending, arg->value, &result->value) ? 0 : FETCH_FAILED;
	if (!result->state && result->value && arg->form == READ_OWN_FORM)
		read_own_form(pending, arg, used, position);
	else if (!result->state && result->value && arg->form != READ_VALUE &&
		 (arg->form != READ_STRING_ONCE || !(site_flags & SITE_SENT_ONCE)))
		read_text(pending, arg, result);
	pending->used = used + sizeof(*result) + ((result->text_size + 7) & ~7);
	pending->registers[REGISTER_RESULTS + position] =
		result->state & FETCH_FAILED ? 0 : result->value;
	return 1;
}

/*
 * Where the kernel lets the program sleep, it brings in pages that the target has not touched, such
 * as those of its string constants. No function that is verified on its own may do that.
 */
static __always_inline bool fetch_argument(struct pending_record *pending, __u32 index,
					   __u32 site_flags)
{
	__u64 used = pending->used;

	if (!append_arg(pending, index, site_flags))
		return false;
	if (settings.probes_sleep && pending->missing &&
	    !bpf_copy_from_user(&pending->paged_in, 1, (void *)pending->missing)) {
		bpf_copy_from_user(&pending->paged_in, 1,
				   (void *)pending->missing + MAX_PROBE_TEXT - 1);
		pending->used = used;
		append_arg(pending, index, site_flags);
	}
	pending->count++;
	return true;
}
