/* The text that we parse from /proc and from the command line, and the cleaning of any text. */
#include "base/json_tree.h"
#include "base/text.h"
#include "base/units.h"
#include "fuzz_target.h"
#include "options/settings.h"
#include "os/cgroups.h"
#include "os/kernel_symbols.h"
#include "os/procfs.h"

static void clean(const char *text)
{
	auto_buffer struct buffer valid = {0}, again = {0}, printable = {0};

	text_append_valid(&valid, text, strlen(text), 100);
	text_append_valid(&again, buffer_string(&valid), valid.size, SIZE_MAX);
	text_append_printable(&printable, text);
	if (strcmp(buffer_string(&valid), buffer_string(&again)) != 0 ||
	    strpbrk(buffer_string(&printable), "\033\r\n"))
		abort();
	text_shorten(buffer_string(&printable), 9);
	if (text_length((char *)printable.data) > 9)
		abort();
}

static void read_as_cgroups(const char *text)
{
	struct cgroup_mounts mounts;
	int hierarchy;

	cgroup_mounts_parse(&mounts, text, text);

	auto_free char *path = cgroup_main_path(&mounts, text, &hierarchy);
	auto_json yajl_val tree = json_parse(text);

	tell_reach(path, "cgroup");
	free(cgroup_directory(&mounts, hierarchy, path ?: text));
	free(cgroup_unit(text));
	json_member_text(json_item(tree, 0), "id");
	tell_reach(json_member_number(tree, "pid") > 0, "pid");
	cgroup_mounts_deinit(&mounts);
}

static void read_as_settings(const char *text)
{
	auto_free char *copy = xstrdup(text);
	settings list = {0};
	struct error error;

	settings_from_text(&list, "conf", copy, &error);
	vec_for_each(setting, &list)
		if (!find_option(setting->name, IN_DAEMON, NULL))
			abort();
	tell_reach(list.count, "setting");
	settings_deinit(&list);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	auto_free char *text = must_exist(strndup((const char *)data, size));
	auto_fclose FILE *kallsyms = fmemopen(text, strlen(text), "r");
	auto_fclose FILE *modules = fmemopen(text, strlen(text), "r");
	struct kernel_function function;
	struct kernel_symbols symbols;
	struct code_mapping mapping;
	struct id_list cpus = {0};
	u64 number = 0;

	clean(text);
	tell_reach(parse_maps_line(text, &mapping), "mapping");
	tell_reach(parse_cpu_list(text, &cpus), "cpus");
	parse_duration(text, &number);
	parse_size(text, &number);
	read_as_cgroups(text);
	read_as_settings(text);
	kernel_symbols_parse(&symbols, kallsyms, modules);
	tell_reach(symbols.sorted.count, "symbols");
	kernel_symbols_find(&symbols, strtoull(text, NULL, 16), &function);
	kernel_symbols_deinit(&symbols);
	vec_deinit(&cpus);
	return 0;
}
