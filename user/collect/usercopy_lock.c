#include "collect/usercopy_lock.h"

#include <bpf/bpf.h>
#include <sys/utsname.h>

#include "abi/maps.h"
#include "base/text.h"
#include "base/vec.h"
#include "kernel_code.skel.h"
#include "os/procfs.h"

#define X86_CALL 0xe8
#define X86_MODE_OF_32_BIT_OFFSET 2
#define ARM64_CALL 0x25		   /* the top 6 bits of bl */
#define ARM64_LOAD_WORD 0xb9400000 /* ldr w0, [x0, #0] */
#define ARM64_REGISTER_BITS 10

static struct kernel_version parse_version(const char *text)
{
	struct kernel_version version = {0};

	sscanf(text, "%u.%u.%u", &version.major, &version.minor, &version.patch);
	return version;
}

/* Debian and Ubuntu call each release of a series x.y.0, and give the real one elsewhere. */
struct kernel_version upstream_version(const char *release, const char *version,
				       const char *signature)
{
	struct kernel_version own = parse_version(release);
	const char *debian = strstr(version, "Debian ");
	const char *space = debian ? strchr(debian, ' ') : strrchr(signature ?: "", ' ');
	struct kernel_version real = space ? parse_version(space + 1) : own;

	return real.major == own.major && real.minor == own.minor && !own.patch ? real : own;
}

static bool is_at_least(struct kernel_version version, u32 major, u32 minor, u32 patch)
{
	return (COMPARE(version.major, major)
			?: COMPARE(version.minor, minor)
				   ?: COMPARE(version.patch, patch)) >= 0;
}

static bool is_fixed_upstream(struct kernel_version version)
{
	return is_at_least(version, 6, 3, 10) ||
	       (is_at_least(version, 6, 1, 36) && !is_at_least(version, 6, 2, 0));
}

/* The last word counts, and those after `--` are for init. */
static bool is_turned_off(const char *command_line)
{
	static const char option[] = "hardened_usercopy=";
	auto_free char *words = xstrdup(command_line);
	bool is_off = false;

	for (char *rest = words, *word; (word = strsep(&rest, " ")) && strcmp(word, "--") != 0;) {
		if (!starts_with(word, option))
			continue;

		const char *value = word + strlen(option);

		is_off = (*value && strchr("0nN", *value)) || !strncasecmp(value, "of", 2);
	}
	return is_off;
}

bool usercopy_can_lock_up(struct kernel_version version, const char *command_line,
			  enum usercopy_code code)
{
	if (is_fixed_upstream(version) || is_turned_off(command_line) ||
	    code == USERCOPY_NOT_HARDENED || code == USERCOPY_FIXED)
		return false;
	/* If the version has the lock, not finding it means that the code was not understood. */
	return code == USERCOPY_UNFIXED || is_at_least(version, 5, 19, 0);
}

/* Four bytes are enough of a pattern that there is no need to find where instructions begin. */
void find_x86_64_usercopy_signs(struct kernel_code code, struct usercopy_signs *signs)
{
	for (size_t at = 1; at + sizeof(u32) <= code.bytes.size; at++) {
		u32 operand = bytes_uint_at(code.bytes, at, sizeof(u32));
		u8 before = code.bytes.data[at - 1];

		signs->takes_lock |=
			before == X86_CALL &&
			code.address + at + sizeof(u32) + (i32)operand == signs->find_vmap_area;
		signs->tests_page_faults |= before >> 6 == X86_MODE_OF_32_BIT_OFFSET &&
					    operand == signs->pagefault_disabled_offset;
	}
}

void find_arm64_usercopy_signs(struct kernel_code code, struct usercopy_signs *signs)
{
	u32 load = (ARM64_LOAD_WORD >> ARM64_REGISTER_BITS) + signs->pagefault_disabled_offset / 4;

	for (size_t at = 0; at + sizeof(u32) <= code.bytes.size; at += sizeof(u32)) {
		u32 instruction = bytes_uint_at(code.bytes, at, sizeof(u32));
		i64 distance = (i32)(instruction << 6) / 16;

		signs->takes_lock |= instruction >> 26 == ARM64_CALL &&
				     code.address + at + distance == signs->find_vmap_area;
		signs->tests_page_faults |= instruction >> ARM64_REGISTER_BITS == load;
	}
}

typedef VEC(struct range) function_list;

/* __check_object_size, and the check_*_object functions that it calls. */
static bool is_checker(const char *name)
{
	return starts_with(name, "__check_object_size") ||
	       (starts_with(name, "check_") && strstr(name, "_object"));
}

static bool examine(struct kernel_code_bpf *reader, struct range checker,
		    struct usercopy_signs *signs)
{
	LIBBPF_OPTS(bpf_test_run_opts, run);

	reader->bss->address = checker.start;
	reader->bss->size = checker.end ? checker.end - checker.start : 0;
	if (bpf_prog_test_run_opts(bpf_program__fd(reader->progs.copy_code), &run) || run.retval)
		return false;

	struct kernel_code code = {checker.start, {reader->bss->code, reader->bss->size}};

	signs->pagefault_disabled_offset = reader->bss->pagefault_disabled_offset;
#ifdef MACHINE_ARM64
	find_arm64_usercopy_signs(code, signs);
#else
	find_x86_64_usercopy_signs(code, signs);
#endif
	return true;
}

static enum usercopy_code examine_all(const function_list *checkers, u64 find_vmap_area)
{
	struct usercopy_signs signs = {find_vmap_area};
	struct kernel_code_bpf *reader = find_vmap_area ? kernel_code_bpf__open_and_load() : NULL;
	bool is_read = reader;

	vec_for_each(checker, checkers)
		is_read = is_read && examine(reader, *checker, &signs);
	kernel_code_bpf__destroy(reader);
	return !is_read			 ? USERCOPY_HIDDEN
	       : !signs.takes_lock	 ? USERCOPY_TAKES_NO_LOCK
	       : signs.tests_page_faults ? USERCOPY_FIXED
					 : USERCOPY_UNFIXED;
}

/* Names show even where addresses are hidden. The kernel's own come in order. */
enum usercopy_code read_usercopy_code(void)
{
	auto_fclose FILE *kallsyms = fopen("/proc/kallsyms", "re");
	auto_vec function_list checkers = {0}; /* the compiler splits and inlines them at will */
	auto_free char *line = NULL;
	size_t capacity = 0;
	u64 find_vmap_area = 0;
	bool has_any = false, is_hardened = false;

	while (kallsyms && getline(&line, &capacity, kallsyms) > 0) {
		char *rest;
		u64 address = strtoull(line, &rest, 16);
		struct range *last = checkers.count ? vec_last(&checkers) : NULL;
		const char *name = rest + strnlen(rest, strlen(" T "));

		has_any = true;
		is_hardened |= starts_with(name, "__check_object_size");
		if (last && !last->end && address > last->start)
			last->end = address;
		if (is_checker(name))
			vec_push(&checkers, {address});
		else if (!strcmp(name, "find_vmap_area\n"))
			find_vmap_area = address;
	}
	if (has_any && !is_hardened)
		return USERCOPY_NOT_HARDENED;
	return examine_all(&checkers, find_vmap_area);
}

bool check_usercopy_lock(struct error *error)
{
	auto_buffer struct buffer signature = {0}, command_line = {0};
	struct utsname system = {0};

	uname(&system);

	struct kernel_version version = upstream_version(
		system.release, system.version, read_text(&signature, "/proc/version_signature"));

	if (is_fixed_upstream(version) ||
	    !usercopy_can_lock_up(version, read_text(&command_line, "/proc/cmdline") ?: "",
				  read_usercopy_code()))
		return true;
	return error_set(error,
			 "Linux %u.%u.%u can lock up when a sample reads a stack, by a fault "
			 "in hardened usercopy; upgrade to 6.1.36, 6.3.10, 6.4 or later, or "
			 "boot with hardened_usercopy=off",
			 version.major, version.minor, version.patch);
}
