/* The step and the table search that BPF runs, compiled for the host. */
#include "abi/unwind_step.h"
#include "abi/unwind_table.h"
#include "unit.h"

#define STACK 0x7000
#define WORDS 64
#define AT(word) (STACK + 8 * (word))

struct unwind_memory {
	u64 words[WORDS];
};

static bool unwind_read(struct unwind_memory *memory, __u64 address, __u64 *value)
{
	if (address < STACK || address >= AT(WORDS))
		return false;
	*value = memory->words[(address - STACK) / 8];
	return true;
}

static void assert_step(struct unwind_memory *memory, u32 rule, u64 pc, u64 sp, u64 bp)
{
	struct unwind_cursor cursor = {0x400000, AT(0), AT(10), AT(30)};

	assert_int_equal(unwind_step(memory, &cursor, rule), STACK_END_UNKNOWN);
	assert_int_equal(cursor.pc, pc);
	assert_int_equal(cursor.sp, sp);
	assert_int_equal(cursor.bp, bp);
}

static void each_rule_finds_the_caller(void **state)
{
	struct unwind_memory memory = {
		{[1] = 0xb1, [3] = 0x501, [4] = AT(3), [9] = AT(4), [10] = 0xb2, [11] = 0x601}};

	assert_step(&memory, rule_make(RULE_SP, 32, 0), 0x500, AT(4), AT(10));
	assert_step(&memory, rule_make(RULE_SP, 32, 3), 0x500, AT(4), 0xb1);
	assert_step(&memory, rule_make(RULE_SP_INTERRUPTED, 32, 0), 0x501, AT(4), AT(10));
	assert_step(&memory, FRAME_POINTER_RULE, 0x600, AT(12), 0xb2);
	assert_step(&memory, GUESSED_RULE, 0x600, AT(12), 0xb2);
	assert_step(&memory, rule_make(RULE_SP_INDIRECT, 32, 1 << HALF_SAVES_BITS), 0x500, AT(4),
		    AT(10));
	assert_step(&memory, rule_make(RULE_BP_INDIRECT, 8, 0), 0x500, AT(4), 0xb2);
}

static void saved_contexts_are_followed(void **state)
{
	struct unwind_memory signal = {{[15] = 0xb3, [20] = 0x9000, [21] = 0x700}};
	/* g0 is at word 30, its thread at word 40, and the thread's goroutine at word 50. */
	struct unwind_memory go = {{[36] = AT(40), [42] = AT(50), [57] = 0xc000, [58] = 0x801}};

	assert_step(&signal, RULE_SIGNAL, 0x700, 0x9000, 0xb3);
	assert_step(&go, rule_make(RULE_TO_TASK, 16, 0), 0x800, 0xc000, AT(10));
}

static enum stack_end end_of(u32 rule, u64 bp)
{
	return unwind_step(&(struct unwind_memory){0}, &(struct unwind_cursor){1, AT(4), bp}, rule);
}

static void every_stop_has_its_reason(void **state)
{
	assert_int_equal(end_of(RULE_ROOT, 0), STACK_COMPLETE);
	assert_int_equal(end_of(RULE_NONE, 0), STACK_NO_UNWIND_DATA);
	assert_int_equal(end_of(RULE_RICH, 0), STACK_UNSUPPORTED_RULE);
	assert_int_equal(end_of(rule_make(RULE_SP, RULE_MAX_OFFSET, 0), 0), STACK_UNREADABLE);
	/* A frame pointer below the stack pointer, or not aligned, is none. */
	assert_int_equal(end_of(GUESSED_RULE, AT(2)), STACK_NO_UNWIND_DATA);
	assert_int_equal(end_of(GUESSED_RULE, AT(8) + 1), STACK_NO_UNWIND_DATA);
}

#define BUCKET_SIZE (1 << TABLE_BUCKET_BITS)

struct table_view {
	u64 words[1 + BUCKET_SIZE];
};

static __u64 table_word(const struct table_view *table, __u32 position)
{
	return table->words[position];
}

/* Up to a row for every byte, which is the most that the bounded search must manage. */
static void the_search_finds_every_row(void **state)
{
	u64 seed = 3;

	for (u64 spacing = 1; spacing < 2 * BUCKET_SIZE; spacing += 1 + spacing / 4) {
		struct table_view table = {0};
		u32 expected[BUCKET_SIZE], rows = 0;

		for (u32 address = 0; address < BUCKET_SIZE; address++) {
			if (!address || !random_below(&seed, spacing)) {
				rows++;
				table.words[rows] = pair_key(address, rows);
			}
			expected[address] = rows;
		}
		table.words[0] = pair_key(rows - 1, 1);
		for (u32 address = 0; address < BUCKET_SIZE; address++)
			assert_int_equal(table_find_rule(&table, address), expected[address]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_rule_finds_the_caller),
		cmocka_unit_test(saved_contexts_are_followed),
		cmocka_unit_test(every_stop_has_its_reason),
		cmocka_unit_test(the_search_finds_every_row),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
