/*
 * A64, by its classes of encodings. Capstone 4, which is Debian 12's, knows neither signed return
 * addresses nor the newer atomics. What a probe costs is by arch/arm64/kernel/probes/decode-insn.c.
 */
#include "binary/instruction.h"

#include "binary/arm64/encoding.h"

#define NO_REGISTER 31 /* in most fields; in some it means sp */
#define NOP 0xd503201f
#define SIGNAL_RETURN 0xd4000001d2801168 /* mov x8, #139; svc #0 */
#define CLEAR_BP 0xd280001d
#define COPY_ZERO_TO_BP 0xaa1f03fd
#define MAX_PAGE_DISTANCE 8 /* instructions from an adrp to its use */

struct decoding {
	u32 word;
	struct instruction plain;
	struct instruction_traits traits;
};

static bool is(const struct decoding *at, u32 mask, u32 value)
{
	return (at->word & mask) == value;
}

static void note_write(struct decoding *at, u32 number, bool may_be_sp)
{
	if (number != NO_REGISTER || may_be_sp)
		at->traits.written |= 1U << number;
}

static void set_effect(struct decoding *at, enum stack_effect effect, i64 amount)
{
	at->plain.effect = effect;
	at->plain.amount = (i32)amount;
}

static void decode_with_constant(struct decoding *at)
{
	u32 word = at->word, to = destination_of(word), from = base_of(word);
	bool is_sum = is(at, 0x1f000000, 0x11000000), is_logic = is(at, 0x1f800000, 0x12000000);
	bool sets_flags = is_sum ? field(word, 29, 1) : field(word, 29, 2) == 3;
	i64 added = field(word, 30, 1) ? -(i64)constant_added(word) : constant_added(word);

	note_write(at, to, (is_sum || is_logic) && !sets_flags);
	if (takes_address(word)) {
		at->traits.cost = COST_EMULATED;
		at->plain.target = word >> 31 ? 0 : address_taken(word, at->plain.address);
	} else if (!is(at, 0xbf800000, 0x91000000)) {
		return;
	} else if (to == REGISTER_SP && from == REGISTER_SP) {
		set_effect(at, EFFECT_GROW, -added);
	} else if (to == REGISTER_BP && from == REGISTER_SP) {
		set_effect(at, EFFECT_BP_FROM_SP, added);
	} else if (to == REGISTER_SP && from == REGISTER_BP) {
		set_effect(at, EFFECT_SP_FROM_BP, added);
	}
}

static void jump(struct decoding *at, enum flow flow, i64 instructions)
{
	at->plain.flow = flow;
	at->plain.target = at->plain.address + instructions * INSTRUCTION_SIZE;
	at->traits.cost = COST_EMULATED;
	at->traits.has_fixed_target = true;
}

static void decode_hint(struct decoding *at)
{
	u32 number = field(at->word, 5, 7);
	bool signs = number >= 24 && number < 32, is_landing_pad = (number & ~6) == 32;

	/* Linux 6.13 emulates a nop, and those before it step one. */
	at->plain.flow = at->word == NOP ? FLOW_PADDING : FLOW_NEXT;
	at->traits.is_brief = at->word == NOP || signs || is_landing_pad;
	at->traits.cost = at->traits.is_brief ? COST_STEPPED : COST_REFUSED;
}

static void decode_control(struct decoding *at)
{
	static const u8 by_register[] = {FLOW_INDIRECT_JUMP, FLOW_CALL, FLOW_RETURN, FLOW_TRAP};
	u32 word = at->word;

	at->traits.is_brief = false;
	at->traits.cost = COST_REFUSED;
	if (word == NEXT_INSTRUCTION_JUMP) {
		at->plain.flow = FLOW_PADDING;
		at->traits.cost = COST_EMULATED;
	} else if (is_far_jump(word)) {
		jump(at, word >> 31 ? FLOW_CALL : FLOW_JUMP, signed_field(word, 0, 26));
	} else if (is(at, 0x7c000000, 0x34000000)) { /* cbz, tbz and their opposites */
		jump(at, FLOW_BRANCH, signed_field(word, 5, field(word, 25, 1) ? 14 : 19));
	} else if (is(at, 0xff000000, 0x54000000)) {
		jump(at, FLOW_BRANCH, signed_field(word, 5, 19));
		at->traits.condition =
			field(word, 0, 4) < 14 ? field(word, 0, 4) : CONDITION_ALWAYS;
		at->traits.cost = field(word, 4, 1) ? COST_REFUSED : COST_EMULATED;
	} else if (is(at, 0xfe800000, 0xd6000000)) {
		at->plain.flow = by_register[field(word, 21, 2)];
		/* The others check a signature. */
		at->traits.cost = is(at, 0xff9ffc1f, 0xd61f0000) ? COST_EMULATED : COST_REFUSED;
	} else if (is(at, 0xff000000, 0xd4000000)) {
		at->plain.flow = is(at, 0xffe0001f, 0xd4000001) ? FLOW_NEXT : FLOW_TRAP; /* svc */
		note_write(at, REGISTER_X0, false);
	} else if (is(at, 0xfffff01f, 0xd503201f)) {
		decode_hint(at);
	} else if (is(at, 0xffe00000, 0xd5200000)) { /* mrs */
		note_write(at, destination_of(word), false);
		at->traits.is_brief = true;
	}
	if (at->plain.flow == FLOW_CALL)
		note_write(at, REGISTER_LINK, false);
}

struct transfer {
	u32 first, second; /* the registers; NO_REGISTER for none, and for vectors */
	bool loads, is_of_words;
	i64 offset, step; /* of the place from the base, and by which the base then moves */
	bool moves_base;
};

static void note_transfer(struct decoding *at, struct transfer transfer)
{
	u32 base = base_of(at->word);
	bool is_second = transfer.second == REGISTER_LINK;

	at->traits.may_fault = base != REGISTER_SP;
	if (transfer.loads) {
		note_write(at, transfer.first, false);
		note_write(at, transfer.second, false);
	}
	if (transfer.moves_base)
		note_write(at, base, true);
	if (base != REGISTER_SP)
		return;
	if (transfer.moves_base)
		set_effect(at, EFFECT_GROW, -transfer.step);
	at->plain.is_push = transfer.moves_base && !transfer.loads && transfer.step < 0;
	if (!transfer.is_of_words || (transfer.first != REGISTER_LINK && !is_second))
		return;
	at->plain.link_offset = (i32)transfer.offset + (is_second ? (i32)sizeof(u64) : 0);
	at->plain.link_use = transfer.loads				  ? LINK_LOADED
			     : is_second && transfer.first == REGISTER_BP ? LINK_STORED_WITH_BP
									  : LINK_STORED;
}

static void decode_pair(struct decoding *at, bool is_vector)
{
	enum { AFTER = 1, BEFORE = 3 };
	u32 word = at->word, kind = word >> 30, indexing = field(word, 23, 2);
	i64 offset = signed_field(word, 15, 7) * (4 << (is_vector ? kind : kind / 2));

	note_transfer(at, (struct transfer){is_vector ? NO_REGISTER : destination_of(word),
					    is_vector ? NO_REGISTER : field(word, 10, 5),
					    field(word, 22, 1), kind == 2,
					    indexing == AFTER ? 0 : offset, offset,
					    indexing == AFTER || indexing == BEFORE});
}

static void decode_single(struct decoding *at, bool is_vector)
{
	enum { AFTER = 1, BEFORE = 3 };
	u32 word = at->word, size = word >> 30, indexing = field(word, 10, 2);
	struct transfer transfer = {is_vector ? NO_REGISTER : destination_of(word), NO_REGISTER,
				    field(word, 22, 2), size == 3};

	if (field(word, 24, 1)) {
		transfer.offset = (i64)field(word, 10, 12) << size;
	} else if (!field(word, 21, 1)) {
		transfer.step = signed_field(word, 12, 9);
		transfer.offset = indexing == AFTER ? 0 : transfer.step;
		transfer.moves_base = indexing == AFTER || indexing == BEFORE;
	} else {
		at->traits.loads_offset = transfer.loads && size < 3;
		transfer.is_of_words = false;
	}
	note_transfer(at, transfer);
}

static void decode_memory(struct decoding *at)
{
	u32 word = at->word;
	bool is_vector = field(word, 26, 1);

	if (is(at, 0x3b000000, 0x18000000)) {
		/* The kernel emulates this too, but wrongly before 6.12. */
		at->traits.constants_at =
			at->plain.address + signed_field(word, 5, 19) * INSTRUCTION_SIZE;
		at->traits.cost = COST_REFUSED;
		note_write(at, destination_of(word), false);
	} else if (is(at, 0x3a000000, 0x28000000)) {
		decode_pair(at, is_vector);
	} else if (is(at, 0x3b000000, 0x39000000) || is(at, 0x3b200000, 0x38000000) ||
		   is(at, 0x3b200c00, 0x38200800)) {
		decode_single(at, is_vector);
	} else {
		/* Atomics, among others. A trap after an exclusive load makes its store fail. */
		at->traits = (struct instruction_traits){
			CALLEE_SAVED >> 1 | ((1U << REGISTER_X19) - 1), .cost = COST_REFUSED,
			.condition = CONDITION_ALWAYS, .may_fault = true};
	}
}

static void decode(struct decoding *at)
{
	if (is(at, 0x1c000000, 0x10000000)) {
		decode_with_constant(at);
	} else if (is(at, 0x1c000000, 0x14000000)) {
		decode_control(at);
	} else if (is(at, 0x0a000000, 0x08000000)) {
		decode_memory(at);
	} else if (is(at, 0x0e000000, 0x0a000000)) {
		if (!is(at, 0x1fe00000, 0x1a400000)) /* ccmp and ccmn only compare */
			note_write(at, destination_of(at->word), is(at, 0x3f200000, 0x0b200000));
	} else if (is(at, 0x0e000000, 0x0e000000)) {
		/* A few of the vector instructions write a general register. */
		at->traits.written = 1U << destination_of(at->word) & ((1U << REGISTER_BP) - 1);
	} else {
		at->plain.flow = at->word >> 16 ? FLOW_NEXT : FLOW_TRAP;
		at->traits.cost = COST_REFUSED;
		at->traits.is_brief = false;
	}
	if (at->plain.effect)
		return;
	if (at->traits.written & 1U << REGISTER_SP)
		at->plain.effect = EFFECT_LOSE_SP;
	else if (at->word == CLEAR_BP || at->word == COPY_ZERO_TO_BP)
		at->plain.effect = EFFECT_CLEAR_BP;
	else if (at->traits.written & 1U << REGISTER_BP)
		at->plain.effect = EFFECT_CHANGE_BP;
}

struct instruction decode_with_traits(struct bytes *code, u64 address,
				      struct instruction_traits *traits)
{
	struct decoding at = {
		bytes_uint_at(*code, 0, INSTRUCTION_SIZE),
		{address, .size = INSTRUCTION_SIZE},
		{.cost = COST_STEPPED, .condition = CONDITION_ALWAYS, .is_brief = true}};

	if (code->size < INSTRUCTION_SIZE || address % INSTRUCTION_SIZE) {
		at.plain = (struct instruction){address, .size = 1, .flow = FLOW_TRAP};
		at.traits.cost = COST_REFUSED;
		at.traits.is_invalid = true;
	} else {
		decode(&at);
	}
	if (bytes_uint_at(*code, 0, sizeof(u64)) == SIGNAL_RETURN)
		at.plain.effect = EFFECT_SIGNAL_RETURN;
	if (traits)
		*traits = at.traits;
	bytes_take(code, at.plain.size);
	return at.plain;
}

/* It finds only a load from a fixed address, at the adrp that begins one. */
struct data_flow decode_data_flow(struct bytes code, u64 address)
{
	struct data_flow flow = {.tested = REGISTER_COUNT};
	u32 first = bytes_u32(&code);
	u64 place = address_taken(first, address);

	for (int i = 0; i < MAX_PAGE_DISTANCE && takes_address(first) && !flow.loaded_from; i++) {
		u32 word = bytes_u32(&code);

		if (base_of(word) != destination_of(first))
			continue;
		if (loads_word(word))
			flow.loaded_from = place + offset_of_word(word);
		else if (adds_constant(word))
			place += constant_added(word);
	}
	return flow;
}
