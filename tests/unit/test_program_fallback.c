#include <errno.h>

#include "base/alloc.h"
#include "collect/program_fallback.h"
#include "unit.h"

static const struct bpf_part needed = {"follow_switch"},
			     optional = {"follow_resumption", .is_optional = true};
static const struct program_options all = {{&needed, &optional}, .probes_sleep = true};

static bool refuse(struct program_options *options, const char *program, int error)
{
	auto_free char *warning =
		xasprintf("libbpf: prog '%s': BPF program load failed: whatever", program);
	struct refusal refusal = {error};

	refusal_read_warning(&refusal, warning);
	return fall_back(options, &all, &refusal);
}

static void only_the_refused_part_is_given_up(void **state)
{
	struct program_options options = all;

	assert_true(refuse(&options, "take_hit", EINVAL));
	assert_true(options.parts[1] && !options.probes_sleep && options.unwinder == UNWINDER_AUTO);
	assert_true(refuse(&options, "take_hit", E2BIG));
	assert_true(options.parts[1] && options.probes_sleep && options.unwinder == UNWINDER_USER);
	assert_true(refuse(&options, "follow_resumption", EACCES));
	assert_true(!options.parts[1] && options.probes_sleep);
	assert_false(refuse(&options, "follow_switch", EINVAL));
}

static void a_lack_of_resources_or_rights_is_no_reason(void **state)
{
	static const int errors[] = {ENOMEM, EMFILE, EPERM, EAGAIN};
	struct program_options options = all;
	struct refusal of_map = {EINVAL};

	for (size_t i = 0; i < ARRAY_SIZE(errors); i++)
		assert_false(refuse(&options, "sample_unwinding", errors[i]));
	refusal_read_warning(&of_map, "libbpf: map 'ring': failed to create: Invalid argument");
	assert_false(fall_back(&options, &all, &of_map));
	assert_true(options.parts[1] && options.probes_sleep && options.unwinder == UNWINDER_AUTO);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_refused_part_is_given_up),
		cmocka_unit_test(a_lack_of_resources_or_rights_is_no_reason),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
