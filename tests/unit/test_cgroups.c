#include "base/units.h"
#include "os/containers.h"
#include "unit.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static const char hybrid_mounts[] =
	"20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
	"31 25 0:27 / /sys/fs/cgroup/memory rw shared:9 - cgroup cgroup rw,memory\n"
	"32 25 0:28 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
	"33 25 0:29 /outer /cpu\\040time rw - cgroup cgroup rw,cpu,cpuacct\n"
	"34 25 0:30 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw";
static const char hybrid_cgroups[] = "5:memory:/m\n4:cpuset:/\n3:cpu,cpuacct:/outer/a:b\n0::/";

/* Takes over the text. */
static void assert_text(char *text, const char *expected)
{
	assert_string_equal(text ?: "(none)", expected ?: "(none)");
	free(text);
}

static void a_hybrid_host_falls_back_on_the_cpu_hierarchy(void **state)
{
	struct cgroup_mounts mounts;
	int hierarchy;

	cgroup_mounts_parse(&mounts, hybrid_mounts, hybrid_cgroups);
	assert_text(cgroup_main_path(&mounts, hybrid_cgroups, &hierarchy), "/outer/a:b");
	assert_int_equal(hierarchy, 3);
	assert_text(cgroup_main_path(&mounts, "3:cpu,cpuacct:/x\n0::/y", &hierarchy), "/y");
	assert_int_equal(hierarchy, UNIFIED_HIERARCHY);
	cgroup_mounts_deinit(&mounts);
}

static void only_what_is_mounted_has_a_directory(void **state)
{
	struct cgroup_mounts mounts;

	cgroup_mounts_parse(&mounts, hybrid_mounts, hybrid_cgroups);
	assert_text(cgroup_directory(&mounts, 3, "/outer/a"), "/cpu time/a");
	assert_text(cgroup_directory(&mounts, 3, "/outermost"), NULL);
	assert_text(cgroup_directory(&mounts, UNIFIED_HIERARCHY, "/a"), "/sys/fs/cgroup/unified/a");
	assert_text(cgroup_directory(&mounts, UNIFIED_HIERARCHY, "/../a"), NULL);
	cgroup_mounts_deinit(&mounts);
}

static void the_unit_is_the_innermost(void **state)
{
	assert_text(cgroup_unit("0::/system.slice/nginx.service/workers"), "nginx.service");
	assert_text(cgroup_unit("0::/user.slice/user@1000.service/app.slice/a.scope"), "a.scope");
	assert_text(cgroup_unit("2:cpu:/x.service\n1:name=systemd:/y.service\n0::/"), "y.service");
	assert_text(cgroup_unit("0::/system.slice"), NULL);
}

static void each_driver_names_a_container_s_cgroup_in_its_way(void **state)
{
	static const char *const cases[][2] = {
		{"0::/docker/" ID, "/docker/" ID},
		{"0::/system.slice/docker-" ID ".scope/init.scope",
		 "/system.slice/docker-" ID ".scope"},
		{"0::/machine.slice/libpod-" ID ".scope/container",
		 "/machine.slice/libpod-" ID ".scope"},
		{"0::/a/pod1.slice:cri-containerd:" ID, "/a/pod1.slice:cri-containerd:" ID},
		{"0::/user.slice/session-1.scope", NULL},
		{"0::/x" ID, NULL},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct container container = {{.id = ID}, (char *)cases[i][0]};

		assert_text(container_path(&container, UNIFIED_HIERARCHY), cases[i][1]);
	}
}

static void sizes_as_people_type_them(void **state)
{
	static const char *const alike[] = {"64M",  "64m",    "64MB",	 "64 MiB",
					    "64Mi", "65536K", "0.0625G", "67108864"};
	static const char *const wrong[] = {"", "M", "-1M", "64X", "64MM", "1e9", "9999999999G"};
	u64 bytes;

	for (size_t i = 0; i < ARRAY_SIZE(alike); i++)
		assert_true(parse_size(alike[i], &bytes) && bytes == 64 * MIB);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_false(parse_size(wrong[i], &bytes));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_hybrid_host_falls_back_on_the_cpu_hierarchy),
		cmocka_unit_test(only_what_is_mounted_has_a_directory),
		cmocka_unit_test(the_unit_is_the_innermost),
		cmocka_unit_test(each_driver_names_a_container_s_cgroup_in_its_way),
		cmocka_unit_test(sizes_as_people_type_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
