/* Our reading of call frame information, against libdw's and against known answers. */
#include <dwarf.h>
#include <elfutils/libdw.h>

#include "abi/unwind_step.h"
#include "binary/cfi_step.h"
#include "loaded_files.h"
#include "process/unwind_table.h"

#define SOME_STACK 0x7000000
#define SOME_CODE 0x1234

static bool unwind_read(struct unwind_memory *memory, __u64 address, __u64 *value)
{
	*value = address;
	return true;
}

struct comparison {
	Dwarf_CFI *reference;
	const struct unwind_table *table;
	size_t rows, rich_rules;
};

/* Where libdw says a register is saved, as an offset from the CFA; 0 if it is not saved so. */
static i64 reference_offset(Dwarf_Frame *frame, int number)
{
	Dwarf_Op storage[3], *operations;
	size_t count;

	assert_int_equal(dwarf_frame_register(frame, number, storage, &operations, &count), 0);
	if (count != 2 || operations[0].atom != DW_OP_call_frame_cfa ||
	    operations[1].atom != DW_OP_plus_uconst)
		return 0;
	return (i64)operations[1].number;
}

static void compare_at(struct comparison *comparison, const struct cfi_row *row, u64 address)
{
	auto_free Dwarf_Frame *frame = NULL;
	u32 rule = unwind_table_rule(comparison->table, address);
	Dwarf_Op *cfa;
	size_t count;

	assert_int_equal(dwarf_cfi_addrframe(comparison->reference, address, &frame), 0);
	assert_int_equal(dwarf_frame_cfa(frame, &cfa, &count), 0);
	assert_int_equal(count == 1 && cfa->atom == DW_OP_bregx, !row->cfa_expression.size);
	if (!row->cfa_expression.size) {
		assert_int_equal(cfa->number, row->cfa_register);
		assert_int_equal(cfa->number2, row->cfa_offset);
	}
	for (int number = 0; number <= RETURN_COLUMN; number++)
		if (row->registers[number].place != CFI_AT_EXPRESSION)
			assert_int_equal(reference_offset(frame, number),
					 row->registers[number].place == CFI_AT_OFFSET
						 ? row->registers[number].offset
						 : 0);

	/* And the table, which BPF searches, gives the same. */
	if ((rule_kind(rule) == RULE_SP || rule_kind(rule) == RULE_BP) &&
	    !row->cfa_expression.size) {
		assert_int_equal(cfa->number,
				 rule_kind(rule) == RULE_SP ? REGISTER_SP : REGISTER_BP);
		assert_int_equal(cfa->number2, rule_offset(rule));

		/* Each word of this memory holds its own address. */
		struct unwind_cursor cursor = {.sp = SOME_STACK, .bp = SOME_STACK};
		i64 bp = reference_offset(frame, REGISTER_BP),
		    pc = reference_offset(frame, RETURN_COLUMN);

		set_link(&cursor, SOME_CODE);
		assert_int_equal(unwind_step(NULL, &cursor, rule), STACK_END_UNKNOWN);
		assert_int_equal(cursor.bp, bp ? cursor.sp + bp : SOME_STACK);
		assert_int_equal(cursor.pc + 1, pc ? cursor.sp + pc : SOME_CODE);
	}
	assert_int_not_equal(rule_kind(rule), RULE_NONE);
	comparison->rich_rules += rule_kind(rule) == RULE_RICH;
}

static void compare_row(void *context, const struct cfi_row *row)
{
	struct comparison *comparison = context;

	compare_at(comparison, row, row->start);
	compare_at(comparison, row, row->end - 1);
	comparison->rows++;
}

static void every_row_is_as_libdw_has_it(void **state)
{
	static const char *const functions[] = {"getpid", "ZSTD_compress", "elf_begin"};

	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		struct elf_file *file = open_file_of(functions[i]);
		struct unwind_table table;
		struct comparison comparison = {dwarf_getcfi_elf(file->elf), &table};

		unwind_table_init(&table, file, NULL, NULL, &(struct symbols){0});
		vec_for_each(function, &table.eh_frame.functions)
			assert_int_equal(
				cfi_visit_rows(&table.eh_frame, function, compare_row, &comparison),
				function->start + function->size);
		assert_true(comparison.rows > 1000);
		assert_true(comparison.rich_rules < comparison.rows / 100);
		dwarf_cfi_end(comparison.reference);
		unwind_table_deinit(&table);
		elf_file_destroy(file);
	}
}

/* Memory in which each word holds its address plus 0x1000, up to 0x9000. */
static bool read_pattern(void *context, u64 address, u64 *value)
{
	*value = address + 0x1000;
	return address < 0x9000;
}

static enum stack_end cfa_of(const u8 *expression, size_t size, u64 *cfa)
{
	struct cfi_row row = {.cfa_expression = bytes_of(expression, size)};
	struct register_set registers = {0};

	row.registers[RETURN_COLUMN] = (struct cfi_register){.place = CFI_IS_OFFSET};
	register_set_put(&registers, REGISTER_SP, 0x100);
	register_set_put(&registers, 9, 3);

	enum stack_end end = cfi_step(&row, &registers, (struct memory_reader){read_pattern});

	*cfa = registers.values[REGISTER_SP];
	return end;
}

#define CFA_OF(cfa, ...) cfa_of((const u8[]){__VA_ARGS__}, sizeof((const u8[]){__VA_ARGS__}), cfa)

static void expressions_are_evaluated(void **state)
{
	u64 cfa;

	/* OpenSSL's Montgomery multiplication: *(rsp + 8 + r9 * 8) + 8. */
	assert_int_equal(CFA_OF(&cfa, DW_OP_breg0 + REGISTER_SP, 8, DW_OP_breg9, 0, DW_OP_lit8,
				DW_OP_mul, DW_OP_plus, DW_OP_deref, DW_OP_plus_uconst, 8),
			 0);
	assert_int_equal(cfa, 0x1128);
	assert_int_equal(
		CFA_OF(&cfa, DW_OP_lit5, DW_OP_const1s, 0xfe, DW_OP_swap, DW_OP_minus, DW_OP_neg),
		0);
	assert_int_equal(cfa, 7);
	assert_int_equal(CFA_OF(&cfa, DW_OP_lit9, DW_OP_lit1, DW_OP_bra, 1, 0, DW_OP_lit2), 0);
	assert_int_equal(cfa, 9);
}

static void bad_expressions_fail(void **state)
{
	u64 cfa;

	assert_int_equal(CFA_OF(&cfa, DW_OP_skip, 0xfd, 0xff), STACK_UNSUPPORTED_RULE); /* a loop */
	assert_int_equal(CFA_OF(&cfa, DW_OP_plus), STACK_UNSUPPORTED_RULE);
	assert_int_equal(CFA_OF(&cfa, DW_OP_breg0, 0),
			 STACK_UNSUPPORTED_RULE); /* rax is not known */
	assert_int_equal(CFA_OF(&cfa, DW_OP_const2u, 0, 0xf0, DW_OP_deref), STACK_UNREADABLE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_row_is_as_libdw_has_it),
		cmocka_unit_test(expressions_are_evaluated),
		cmocka_unit_test(bad_expressions_fail),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
