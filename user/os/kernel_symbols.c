#include "os/kernel_symbols.h"

#include <linux/bpf.h>
#include <sys/syscall.h>

#include "base/ranges.h"
#include "base/text.h"

/*
 * kallsyms has no sizes, and code that is loaded later fills the gaps between what it lists. So a
 * symbol reaches to the next one only within the kernel's text, a module or a BPF function.
 */
typedef VEC(struct range) extent_list;

#define MAX_BPF_FUNCTIONS 256

static u32 add_text(struct kernel_symbols *symbols, const char *text)
{
	u32 offset = symbols->text.size;

	buffer_append(&symbols->text, text, strlen(text) + 1);
	return offset;
}

static const char *text_at(const struct kernel_symbols *symbols, u32 offset)
{
	return (const char *)symbols->text.data + offset;
}

static void read_symbols(struct kernel_symbols *symbols, FILE *kallsyms, extent_list *extents)
{
	u32 kernel = add_text(symbols, "[kernel]"), module = kernel;
	struct range text = {0};
	auto_free char *line = NULL;
	size_t capacity = 0;

	while (getline(&line, &capacity, kallsyms) > 0) {
		char *rest;
		u64 address = strtoull(line, &rest, 16);

		if (!address || strnlen(rest, 4) < 4)
			continue;

		bool is_code = strchr("tTwW", rest[1]);
		char *names = rest + 3;
		const char *name = strsep(&names, "\t\n"), *owner = strsep(&names, "\n") ?: "";

		if (!strcmp(name, "_stext"))
			text.start = address;
		else if (!strcmp(name, "_etext"))
			text.end = address;
		if (*owner && strcmp(owner, text_at(symbols, module)) != 0)
			module = add_text(symbols, owner);
		/* These name the padding before each function, and would double the table. */
		if (is_code && !starts_with(name, "__pfx_"))
			vec_push(&symbols->sorted,
				 {address, add_text(symbols, name), *owner ? module : kernel});
	}
	vec_push(extents, text);
}

/* A line is: name, size, users, dependencies, state, address. */
static void read_modules(FILE *modules, extent_list *extents)
{
	auto_free char *line = NULL;
	size_t capacity = 0;

	while (modules && getline(&line, &capacity, modules) > 0) {
		const char *size = strchr(line, ' '), *address = strstr(line, " 0x");
		u64 start = address ? strtoull(address, NULL, 16) : 0;

		if (start && size)
			vec_push(extents, {start, start + strtoull(size, NULL, 10)});
	}
}

static int bpf_call(enum bpf_cmd command, union bpf_attr *attr)
{
	return (int)syscall(SYS_bpf, command, attr, sizeof(*attr));
}

static void read_bpf_functions(extent_list *extents)
{
	union bpf_attr next = {0};

	while (!bpf_call(BPF_PROG_GET_NEXT_ID, &next)) {
		u64 starts[MAX_BPF_FUNCTIONS] = {0};
		u32 sizes[MAX_BPF_FUNCTIONS] = {0};
		struct bpf_prog_info info = {
			.jited_ksyms = (uintptr_t)starts,
			.nr_jited_ksyms = MAX_BPF_FUNCTIONS,
			.jited_func_lens = (uintptr_t)sizes,
			.nr_jited_func_lens = MAX_BPF_FUNCTIONS,
		};
		union bpf_attr query;

		memset(&query, 0, sizeof(query));
		query.prog_id = next.start_id = next.next_id;

		auto_close int program = bpf_call(BPF_PROG_GET_FD_BY_ID, &query);

		query.info.bpf_fd = program;
		query.info.info_len = sizeof(info);
		query.info.info = (uintptr_t)&info;
		if (program < 0 || bpf_call(BPF_OBJ_GET_INFO_BY_FD, &query))
			continue;
		for (size_t i = 0; i < MAX_BPF_FUNCTIONS && starts[i]; i++)
			vec_push(extents, {starts[i], starts[i] + sizes[i]});
	}
}

/* Of several names for one address the last is used, and any name wins over an end mark. */
static int compare_symbols(const void *left, const void *right)
{
	const struct kernel_symbol *a = left, *b = right;

	return COMPARE(a->address, b->address) ?: COMPARE(a->name, b->name);
}

static void build(struct kernel_symbols *symbols, FILE *kallsyms, FILE *modules,
		  extent_list *extents)
{
	*symbols = (struct kernel_symbols){0};
	add_text(symbols, "");
	if (kallsyms)
		read_symbols(symbols, kallsyms, extents);
	read_modules(modules, extents);
	vec_sort(extents, compare_leading_u64);
	vec_keep_if(symbol, &symbols->sorted, vec_range_at(extents, symbol->address));
	vec_for_each(extent, extents)
		if (symbols->sorted.count)
			vec_push(&symbols->sorted, {.address = extent->end});
	vec_sort(&symbols->sorted, compare_symbols);
	vec_deinit(extents);
}

void kernel_symbols_parse(struct kernel_symbols *symbols, FILE *kallsyms, FILE *modules)
{
	build(symbols, kallsyms, modules, &(extent_list){0});
}

void kernel_symbols_init(struct kernel_symbols *symbols)
{
	auto_fclose FILE *kallsyms = fopen("/proc/kallsyms", "re");
	auto_fclose FILE *modules = fopen("/proc/modules", "re");
	extent_list extents = {0};

	read_bpf_functions(&extents);
	build(symbols, kallsyms, modules, &extents);
}

void kernel_symbols_deinit(struct kernel_symbols *symbols)
{
	vec_deinit(&symbols->sorted);
	buffer_deinit(&symbols->text);
}

bool kernel_symbols_find(const struct kernel_symbols *symbols, u64 address,
			 struct kernel_function *function)
{
	const struct kernel_symbol *symbol = vec_floor(&symbols->sorted, address);

	if (!symbol || !symbol->name)
		return false;
	*function = (struct kernel_function){text_at(symbols, symbol->name),
					     text_at(symbols, symbol->module)};
	return true;
}
