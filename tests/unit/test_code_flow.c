/*
 * Rules worked out from instructions alone, against what the compiler wrote down for the same code.
 */
#include "binary/code_flow.h"
#include "loaded_files.h"
#include "process/unwind_table.h"

#ifdef MACHINE_ARM64
#include "binary/arm64/saves.h"
#endif

struct score {
	const struct unwind_table *truth;
	size_t right, wrong, unknown;
};

static void judge(void *context, u64 address, u32 rule)
{
	struct score *score = context;
	u32 truth = unwind_table_rule(score->truth, address);

	/* After a register is restored, a compiler may be slow to say so. */
	bool saves_agree = !KEEPS_RETURN_ADDRESS || !rule_saves(truth) || !rule_saves(rule) ||
			   rule_saves(rule) == rule_saves(truth);

	/* Where one counts from sp and the other from the frame pointer, only the saves can agree.
	 */
	if (rule_kind(truth) != RULE_SP || (rule_kind(rule) == RULE_BP && !KEEPS_RETURN_ADDRESS))
		return;
	if (rule_kind(rule) == RULE_NONE)
		score->unknown++;
	else if (saves_agree &&
		 (rule_kind(rule) == RULE_BP ||
		  (rule_kind(rule) == RULE_SP && rule_offset(rule) == rule_offset(truth))))
		score->right++;
	else
		score->wrong++;
}

/* The libraries are stripped, so it knows only where the exported functions begin. */
static void it_nearly_always_agrees_with_the_compiler(void **state)
{
	static const char *const functions[] = {"getpid", "ZSTD_compress", "dwarf_begin",
						"sqlite3_open"};

	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		struct elf_file *file = open_file_of(functions[i]);
		const struct elf_section *text = elf_file_section(file, ".text");
		struct address_range range = {text->header.sh_addr,
					      text->header.sh_addr + text->header.sh_size};
		struct code_flow *flow = code_flow_create();
		struct symbols symbols = {0};
		struct unwind_table truth;
		struct score score = {&truth};
		range_list entries = {0};

		symbols_add_file(&symbols, file);
		symbols_sort(&symbols);
		vec_for_each(symbol, &symbols.sorted)
			vec_push(&entries, {symbol->address, symbol->address + symbol->size});
		unwind_table_init(&truth, file, NULL, NULL, &symbols);
		assert_true(code_flow_add(flow, range.start, elf_section_bytes(text), &entries));
		code_flow_solve(flow, 0);
		code_flow_rules(flow, range, judge, &score);
		print_message("%s: %zu instructions right, %zu wrong, %zu unknown\n", functions[i],
			      score.right, score.wrong, score.unknown);
		assert_true(score.wrong < score.right / 100);
		assert_true(score.unknown < score.right / 20);

		code_flow_destroy(flow);
		vec_deinit(&entries);
		unwind_table_deinit(&truth);
		symbols_deinit(&symbols);
		elf_file_destroy(file);
	}
}

#define BASE 0x1000

static void store_rule(void *context, u64 address, u32 rule)
{
	for (u64 at = address - BASE; at < 64; at++)
		((u32 *)context)[at] = rule;
}

static void solve(const char *code, size_t size, u32 rules[64])
{
	struct code_flow *flow = code_flow_create();

	assert_true(code_flow_add(flow, BASE, bytes_of(code, size), &(range_list){0}));
	code_flow_solve(flow, 0);
	code_flow_rules(flow, (struct address_range){BASE, BASE + size}, store_rule, rules);
	code_flow_destroy(flow);
}

#ifdef MACHINE_ARM64
/* The second function is called only through a pointer, and keeps no frame pointer. */
static void a_call_that_never_returns_ends_its_function(void **state)
{
	static const u32 code[] = {
		0xf81f0ffe, /*  0: str x30, [sp, #-16]! */
		0x94001000, /*  4: bl abort */
		0xa9be53f3, /*  8: stp x19, x20, [sp, #-32]! */
		0xf9000bfe, /* 12: str x30, [sp, #16] */
		0x94001000, /* 16: bl abort */
	};
	u32 rules[64];

	solve((const char *)code, sizeof(code), rules);
	assert_int_equal(rules[4], rule_with_saves(RULE_SP, 16, 16, 0));
	assert_int_equal(rules[8], rule_with_saves(RULE_SP, 0, 0, 0));
	assert_int_equal(rules[16], rule_with_saves(RULE_SP, 32, 16, 0));
}
#else
static void a_call_that_never_returns_ends_its_function(void **state)
{
	static const char code[] = "\x48\x83\xec\x18"	  /*  0: sub $24, %rsp */
				   "\xe8\x00\x10\x00\x00" /*  4: call abort */
				   "\x55"		  /*  9: push %rbp */
				   "\xe8\x00\x10\x00\x00" /* 10: call */
				   "\x5d"		  /* 15: pop %rbp */
				   "\xc3";		  /* 16: ret */
	u32 rules[64];

	solve(code, sizeof(code) - 1, rules);
	assert_int_equal(rules[4], rule_make(RULE_SP, 32, 0));
	assert_int_equal(rules[9], rule_make(RULE_SP, 8, 0));
	assert_int_equal(rules[10], rule_make(RULE_SP, 16, 2));
	assert_int_equal(rules[16], rule_make(RULE_SP, 8, 0));
}

static void unbalanced_code_gets_no_rule(void **state)
{
	u32 rules[64];

	solve("\x53\x53\x5b\xc3", 4, rules); /* push, push, pop, ret */
	assert_int_equal(rules[0], RULE_NONE);
	assert_int_equal(rules[3], RULE_NONE);
}

static void code_that_two_frames_share_gets_no_rule(void **state)
{
	static const char code[] = "\x48\x83\xec\x18" /*  0: sub $24, %rsp */
				   "\xeb\x01"	      /*  4: jmp 7 */
				   "\xcc"	      /*  6 */
				   "\x31\xc0"	      /*  7: xor %eax, %eax */
				   "\xff\xe1"	      /*  9: jmp *%rcx */
				   "\x48\x83\xec\x38" /* 11: sub $56, %rsp */
				   "\xeb\xf6";	      /* 15: jmp 7 */
	u32 rules[64];

	solve(code, sizeof(code) - 1, rules);
	assert_int_equal(rules[4], rule_make(RULE_SP, 32, 0));
	assert_int_equal(rules[7], RULE_NONE);
	assert_int_equal(rules[15], rule_make(RULE_SP, 64, 0));
}

/* lld gives it no unwind data. Without section headers, its entries have no symbols either. */
static void a_plt_s_header_comes_after_a_push(void **state)
{
	static const char code[] = "\xff\x35\x00\x10\x00\x00" /*  0: push GOT+8 */
				   "\xff\x25\x00\x10\x00\x00" /*  6: jmp *GOT+16 */
				   "\x0f\x1f\x40\x00"	      /* 12: nop */
				   "\xff\x25\x00\x10\x00\x00" /* 16: jmp *slot */
				   "\x68\x00\x00\x00\x00"     /* 22: push $0 */
				   "\xe9\xe0\xff\xff\xff"     /* 27: jmp 0 */
				   "\xff\x25\x00\x10\x00\x00" /* 32: jmp *slot */
				   "\x68\x01\x00\x00\x00"     /* 38: push $1 */
				   "\xe9\xd0\xff\xff\xff";    /* 43: jmp 0 */
	static const u32 heights[][2] = {{0, 16},  {6, 24}, {16, 8}, {22, 8},
					 {27, 16}, {32, 8}, {38, 8}, {43, 16}};
	u32 rules[64];

	solve(code, sizeof(code) - 1, rules);
	for (size_t i = 0; i < ARRAY_SIZE(heights); i++)
		assert_int_equal(rules[heights[i][0]], rule_make(RULE_SP, heights[i][1], 0));
}
#endif

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_nearly_always_agrees_with_the_compiler),
		cmocka_unit_test(a_call_that_never_returns_ends_its_function),
#ifndef MACHINE_ARM64
		cmocka_unit_test(unbalanced_code_gets_no_rule),
		cmocka_unit_test(code_that_two_frames_share_gets_no_rule),
		cmocka_unit_test(a_plt_s_header_comes_after_a_push),
#endif
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
