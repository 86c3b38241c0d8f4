/* Plans for every function of real libraries, against what the compiler wrote down for them. */
#include <sys/stat.h>

#include "features/calls/plan.h"
#include "loaded_files.h"
#include "process/binary.h"

struct score {
	size_t checked, wrong, functions, cheap_entries, refused;
};

static struct binary *load_library_of(const char *function, struct binary_set *binaries,
				      struct file_registry *files)
{
	Dl_info info;
	struct stat status;

	assert_true(dladdr(dlsym(RTLD_DEFAULT, function), &info));
	assert_false(stat(info.dli_fname, &status));

	struct code_mapping mapping = {.inode = status.st_ino, .path = (char *)info.dli_fname};
	struct binary *binary =
		binary_set_get(binaries, file_registry_find(files, getpid(), &mapping, UINT64_MAX));

	binary_load(binary);
	assert_non_null(binary->elf);
	return binary;
}

/* A site's CFA is where its function's return address is: a word below the frame's base. */
static void check_cfa(const struct binary *binary, const struct planned_site *site,
		      struct score *score)
{
	u32 rule = rule_at(binary, site->address);
	i64 expected = rule_offset(rule) - 8;

	if (rule_kind(rule) != (site->probe.cfa.base == REGISTER_SP ? RULE_SP : RULE_BP))
		return;
	if (site->probe.role == PROBE_RETURN_SITE)
		expected -= rule_offset(rule_at(binary, site->return_address - 1));
	score->checked++;
	score->wrong += site->probe.cfa.offset != expected;
}

static void check_site(const struct binary *binary, const struct planned_site *site,
		       struct score *score)
{
	auto_body struct function_body body = {0};

	assert_true(
		function_body_init(&body, binary, function_around(binary, site->address).start));

	const struct insn *insn = insn_at(body.parts.items, site->address);

	assert_non_null(insn);
	assert_false(site->is_return);
	assert_int_not_equal(insn->traits.cost, COST_REFUSED);
	assert_true(site->probe.condition == CONDITION_ALWAYS || insn->plain.flow == FLOW_BRANCH);
	check_cfa(binary, site, score);
}

static void sites_are_on_instructions_and_know_their_cfa(void **state)
{
	static const char *const functions[] = {"getpid", "ZSTD_compress", "dwarf_begin"};
	const struct debug_search search = {0};
	pattern_list all = {(const char *[]){"*"}, 1}, none = {0};

	/* The linker leaves out a library that nothing here calls. */
	assert_non_null(dlopen("libzstd.so.1", RTLD_NOW | RTLD_GLOBAL));
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		struct binary_set binaries = {.search = &search};
		struct file_registry files = {0};
		struct binary *binary = load_library_of(functions[i], &binaries, &files);
		match_list matches = {0};
		struct score score = {0};
		struct plan plan = {0};

		match_functions(binary, &all, &none, &(struct pattern_state){0}, &matches);
		plan_calls(&plan, binary, &matches, 0);
		plan_finish(&plan);
		vec_for_each(site, &plan.sites)
			check_site(binary, site, &score);
		vec_for_each(target, &plan.targets) {
			score.functions++;
			score.refused += !!(*target)->refusal;
			score.cheap_entries +=
				!(*target)->refusal && (*target)->entry_cost == COST_EMULATED;
		}
		print_message("%s: %zu functions, %zu refused, %zu with a cheap entry; %zu of %zu "
			      "levels wrong\n",
			      functions[i], score.functions, score.refused, score.cheap_entries,
			      score.wrong, score.checked);
		assert_true(score.checked > score.functions && score.wrong <= score.checked / 1000);
		assert_true(score.cheap_entries > score.functions * 2 / 3);
		plan_deinit(&plan);
		match_list_deinit(&matches);
		binary_set_deinit(&binaries);
		file_registry_deinit(&files);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sites_are_on_instructions_and_know_their_cfa)};

	return cmocka_run_group_tests_name("planner", tests, NULL, NULL);
}
