/* Recognizing the kernels that profbpf could harm, and what it does about a PMU's ways. */
#include "unit.h"

#include "abi/machine.h"
#include "collect/probes/uprobe_support.h"
#include "collect/usercopy_lock.h"
#include "features/cpu/dither.h"

#define BYTES_OF(array) ((struct bytes){(const u8 *)(array), sizeof(array)})

static bool locks_up(const char *release, const char *version, const char *signature,
		     enum usercopy_code code)
{
	return usercopy_can_lock_up(upstream_version(release, version, signature), "quiet", code);
}

static void hidden_code_is_judged_by_the_version(void **state)
{
	static const char *const safe[] = {
		"5.15.0-91-generic", "5.18.19", "6.1.36", "6.1.112-1.amzn2023", "6.3.10",
		"6.4.0-rc7",	     "6.10.2",	"7.0"};
	static const char *const unsafe[] = {
		"5.19.0", "5.19",   "6.0.19",		"6.1.35",	 "6.1.27-43.48.amzn2023",
		"6.1.4",  "6.2.16", "6.2.0-39-generic", "6.3.9-200.fc38"};

	for (size_t i = 0; i < ARRAY_SIZE(safe); i++)
		assert_false(locks_up(safe[i], "#1 SMP", NULL, USERCOPY_HIDDEN));
	for (size_t i = 0; i < ARRAY_SIZE(unsafe); i++)
		assert_true(locks_up(unsafe[i], "#1 SMP", NULL, USERCOPY_HIDDEN));
}

static void distributions_give_the_patch_level_elsewhere(void **state)
{
	assert_true(locks_up("6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)",
			     NULL, USERCOPY_HIDDEN));
	assert_false(locks_up("6.1.0-10-amd64",
			      "#1 SMP PREEMPT_DYNAMIC Debian 6.1.37-1 (2023-07-03)", NULL,
			      USERCOPY_HIDDEN));
	assert_true(locks_up("6.1.0-1", "#1 SMP Debian 12.2", NULL, USERCOPY_HIDDEN));
	assert_true(locks_up("6.1.0-1012-oem", "#12-Ubuntu SMP", "Ubuntu 6.1.0-1012.12-oem 6.1.25",
			     USERCOPY_HIDDEN));
	assert_false(locks_up("6.1.0-1020-oem", "#20-Ubuntu SMP", "Ubuntu 6.1.0-1020.20-oem 6.1.43",
			      USERCOPY_HIDDEN));
}

static void the_code_tells_of_backports(void **state)
{
	assert_false(locks_up("6.2.0-39-generic", "", NULL, USERCOPY_FIXED));
	assert_false(locks_up("6.2.16", "", NULL, USERCOPY_NOT_HARDENED));
	assert_true(locks_up("6.2.16", "", NULL, USERCOPY_TAKES_NO_LOCK));
	assert_true(locks_up("5.14.0-284.el9", "", NULL, USERCOPY_UNFIXED));
	assert_false(locks_up("5.14.0-70.el9", "", NULL, USERCOPY_TAKES_NO_LOCK));
}

static void hardening_can_be_turned_off_at_boot(void **state)
{
	static const struct {
		const char *line;
		bool locks_up;
	} cases[] = {
		{"ro hardened_usercopy=off quiet", false},
		{"hardened_usercopy=0", false},
		{"hardened_usercopy=N", false},
		{"hardened_usercopy=on", true},
		{"hardened_usercopy=", true},
		{"hardened_usercopy=off hardened_usercopy=1", true},
		{"no_hardened_usercopy=off", true},
		{"ro -- hardened_usercopy=off", true},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(usercopy_can_lock_up((struct kernel_version){6, 1, 27},
						      cases[i].line, USERCOPY_UNFIXED),
				 cases[i].locks_up);
}

typedef void sign_finder(struct kernel_code code, struct usercopy_signs *signs);

/* The code calls the address 0x100 before it, and its first `test_size` bytes read at 0xa10. */
static void check_signs(sign_finder *find, struct bytes code, size_t test_size)
{
	const u64 address = 0xffffffff81001000, callee = address - 0x100;
	struct usercopy_signs fixed = {callee, 0xa10}, unfixed = fixed, other = {callee + 4, 0xa14};

	find((struct kernel_code){address, code}, &fixed);
	find((struct kernel_code){address, code}, &other);
	bytes_take(&code, test_size);
	find((struct kernel_code){address + test_size, code}, &unfixed);
	assert_true(fixed.takes_lock && fixed.tests_page_faults);
	assert_true(unfixed.takes_lock && !unfixed.tests_page_faults);
	assert_false(other.takes_lock || other.tests_page_faults);
}

static void the_fix_is_found_in_machine_code(void **state)
{
	/* mov 0xa10(%rax), %eax; mov $0xa10, %ecx, in its long form; call */
	static const u8 x86_64[] = {0x8b, 0x80, 0x10, 0x0a, 0,	  0,	0xc7, 0xc1, 0x10,
				    0x0a, 0,	0,    0xe8, 0xef, 0xfe, 0xff, 0xff};
	/* ldr w1, [x2, #0xa10]; str w1, [x2, #0xa10]; bl */
	static const u32 arm64[] = {0xb94a1041, 0xb90a1041, 0x97ffffbe};

	check_signs(find_x86_64_usercopy_signs, BYTES_OF(x86_64), 6);
	check_signs(find_arm64_usercopy_signs, BYTES_OF(arm64), 4);
}

static void a_private_stack_differs_from_other_data_of_a_cpu(void **state)
{
	/* add %gs:0x1000, %r9; and the same with %rax, as in a look-up */
	static const u8 stack[] = {0x90, 0x65, 0x4c, 0x03, 0x0c, 0x25, 0, 0x10, 0, 0};
	static const u8 look_up[] = {0x90, 0x65, 0x48, 0x03, 0x04, 0x25, 0, 0x10, 0, 0};
	/* mrs x10, tpidr_el1 or tpidr_el2; add x27, x27, x10; and the same with x7 */
	static const u32 in_guest[] = {0xd538d08a, 0x8b0a037b},
			 in_host[] = {0xd53cd04a, 0x8b0a037b};
	static const u32 arm64_look_up[] = {0xd538d08a, 0x8b0a00e7};

	assert_true(x86_64_code_has_private_stack(BYTES_OF(stack)));
	assert_false(x86_64_code_has_private_stack(BYTES_OF(look_up)));
	assert_true(arm64_code_has_private_stack(BYTES_OF(in_guest)));
	assert_true(arm64_code_has_private_stack(BYTES_OF(in_host)));
	assert_false(arm64_code_has_private_stack(BYTES_OF(arm64_look_up)));
}

#ifndef MACHINE_ARM64
static void an_nmi_on_the_entry_path_is_told_by_its_stack(void **state)
{
	const u64 size = 168, top = 0xffffc90000404000, place = top - size;
	/* The user's, a page table's address, the entry stack, and before and amid the pushes. */
	const u64 entering[] = {0x7ffd12345678, 0x1234000, 0xfffffe0000002fd8, top, place + 8};
	/* With all pushed, deeper in the kernel, and on an interrupt's stack. */
	const u64 inside[] = {place, place - 512, 0xffffc90000003f00};

	for (size_t i = 0; i < ARRAY_SIZE(entering); i++)
		assert_true(is_on_entry_path(entering[i], place, size));
	for (size_t i = 0; i < ARRAY_SIZE(inside); i++)
		assert_false(is_on_entry_path(inside[i], place, size));
}
#endif

static void the_rate_stays_as_the_clock_speed_changes(void **state)
{
	static const double gigahertz[] = {0.8, 4.5, 4.4, 1.2, 3};
	const u64 wanted_ns = 2 * NS_PER_MS, first = 1600000;
	u64 period = first;

	for (size_t i = 0; i < ARRAY_SIZE(gigahertz); i++) {
		struct busy_total seen = {50, (u64)(50 * (double)period / gigahertz[i])};

		period = correct_period(period, first, seen, wanted_ns);
		assert_in_range((u64)((double)period / gigahertz[i]), 1900000, 2100000);
	}
	/* As when the kernel throttles the event. */
	for (int i = 0; i < 10; i++)
		period = correct_period(period, first, (struct busy_total){50, NS_PER_SECOND},
					wanted_ns);
	assert_int_equal(period, first / 8);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hidden_code_is_judged_by_the_version),
		cmocka_unit_test(distributions_give_the_patch_level_elsewhere),
		cmocka_unit_test(the_code_tells_of_backports),
		cmocka_unit_test(hardening_can_be_turned_off_at_boot),
		cmocka_unit_test(the_fix_is_found_in_machine_code),
		cmocka_unit_test(a_private_stack_differs_from_other_data_of_a_cpu),
#ifndef MACHINE_ARM64
		cmocka_unit_test(an_nmi_on_the_entry_path_is_told_by_its_stack),
#endif
		cmocka_unit_test(the_rate_stays_as_the_clock_speed_changes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
