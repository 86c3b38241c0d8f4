/* profbpf doctor: what works on this kernel and target, and how to get the rest. */
#include <sys/utsname.h>

#include "base/text.h"
#include "base/units.h"
#include "binary/idioms.h"
#include "cli/arguments.h"
#include "cli/cli.h"
#include "collect/checks.h"
#include "collect/source.h"
#include "collect/usercopy_lock.h"
#include "os/kernel_symbols.h"
#include "process/binary.h"
#include "process/jit_files.h"
#include "process/moved_text.h"
#include "process/thread_reader.h"

PRINTF_LIKE(4, 5)
static void report(struct doctor *doctor, enum check_result verdict, const char *topic,
		   const char *format, ...)
{
	static const char *const words[] = {
		[WORKS] = "ok", [LIMITED] = "limited", [BROKEN] = "FAILED"};
	auto_buffer struct buffer name = {0}, finding = {0};
	char text[2048];

	FORMAT_INTO(text, format);
	text_append_printable(&name, topic);
	text_append_printable(&finding, text);
	printf("  %-8s %-22s %s\n", words[verdict], buffer_string(&name), buffer_string(&finding));
	doctor->found_fault |= verdict == BROKEN;
}

static bool require(struct doctor *doctor, bool (*check)(struct error *), const char *topic,
		    const char *if_it_works)
{
	struct error error;
	bool works = check(&error);

	report(doctor, works ? WORKS : BROKEN, topic, "%s", works ? if_it_works : error.message);
	return works;
}

/* Returns whether it is safe to sample. */
static bool examine_usercopy(struct doctor *doctor)
{
	static const char *const findings[] = {
		[USERCOPY_HIDDEN] = "by the kernel's version or its options",
		[USERCOPY_NOT_HARDENED] = "as usercopy is not hardened",
		[USERCOPY_TAKES_NO_LOCK] = "as hardened usercopy takes no lock",
		[USERCOPY_FIXED] = "as hardened usercopy has the fix for its lock",
		[USERCOPY_UNFIXED] = "only while hardened usercopy stays off",
	};
	auto_free char *finding = xasprintf("are safe, %s", findings[read_usercopy_code()]);

	return require(doctor, check_usercopy_lock, "reads in interrupts", finding);
}

/* Nothing in the kernel shows whether it has the fix, which came within 6.17 and 6.18. */
static void examine_ring_lock(struct doctor *doctor, const struct utsname *system)
{
	struct kernel_version version = upstream_version(system->release, system->version, NULL);
	bool may_freeze = version.major == 6 && version.minor >= 15 && version.minor <= 18;

	report(doctor, WORKS, "rings in NMI", "a shared one %s; on cycles each CPU has its own",
	       may_freeze ? "may freeze this kernel for 250 ms" : "would lose samples");
}

static void examine_containers(struct doctor *doctor)
{
	SCOPED(containers) containers;

	containers_init(&containers);
	containers_scan(&containers);
	if (containers.mounts.list.count)
		report(doctor, WORKS, "containers", "%zu running; cgroups at %s",
		       containers.running.count, containers.mounts.list.items->directory);
	else
		report(doctor, LIMITED, "containers",
		       "no cgroups are mounted; for --container and --cgroup, mount the host's "
		       "/sys/fs/cgroup");
}

static void examine_kernel_names(struct doctor *doctor)
{
	SCOPED(kernel_symbols) symbols;

	kernel_symbols_init(&symbols);
	if (symbols.sorted.count)
		report(doctor, WORKS, "kernel names", "from /proc/kallsyms");
	else
		report(doctor, LIMITED, "kernel names",
		       "/proc/kallsyms hides their addresses; it takes CAP_SYSLOG, and "
		       "kernel.kptr_restrict below 2");
}

static void examine_features(struct doctor *doctor, bool of_bpf)
{
	for_each_feature(feature)
		if (feature->source && feature->source->examine)
			feature->source->examine(doctor, of_bpf);
}

static void examine_machine(struct doctor *doctor)
{
	struct utsname system = {0};

	uname(&system);
	printf("Linux %s on %s\n", system.release, system.machine);

	bool is_privileged =
		require(doctor, check_privileges, "privileges", "may use BPF and perf events");
	bool has_btf = require(doctor, check_btf, "BTF", "the kernel describes its types");

	require(doctor, check_procfs, "/proc", "shows this PID namespace");
	if (!is_privileged)
		return;
	if (missing_access())
		report(doctor, LIMITED, "other users", "%s", missing_access());
	if (require(doctor, check_bpf, "BPF",
		    "has a ring buffer and the helpers; not locked down") &&
	    has_btf && examine_usercopy(doctor))
		examine_features(doctor, true);
	examine_features(doctor, false);
	examine_ring_lock(doctor, &system);
	examine_kernel_names(doctor);
	examine_containers(doctor);
}

/* On arm64 the stubs and start-up functions of any program have no unwind data. */
#define ROOM_FOR_STUBS (4 * KIB)

static u64 described_bytes(const struct cfi *cfi)
{
	u64 bytes = 0;

	vec_for_each(function, &cfi->functions)
		bytes += function->size;
	return bytes;
}

static const char *unwind_source(const struct binary *binary)
{
	const struct unwind_table *table = &binary->table;
	u64 by_eh_frame = described_bytes(&table->eh_frame);
	u64 described = by_eh_frame + described_bytes(&table->debug_frame), code = 0;

	if (binary->functions)
		return binary->toolchain->table_name;
	vec_for_each(function, &table->functions)
		code += function->end - function->start;
	if (code > 2 * described + (described ? ROOM_FOR_STUBS : 0))
		return "reading its instructions, as it has little unwind data";
	return by_eh_frame >= described / 2 ? ".eh_frame" : ".debug_frame";
}

static void examine_binary(struct doctor *doctor, struct binary *binary)
{
	const char *name = path_basename(binary->source->path);

	binary_load(binary);
	if (!binary->elf) {
		report(doctor, LIMITED, name, "%s, so its code has no names",
		       mapped_file_is_intact(binary->source) ? "not an ELF file"
							     : "cannot be opened");
		return;
	}

	const struct elf_file *described = binary->debug ?: binary->elf;
	const char *source = unwind_source(binary);

	if (!binary->table.words)
		report(doctor, LIMITED, name, "not " MACHINE_NAME " code, so stacks stop here");
	else if (binary->functions || has_dwarf(described))
		report(doctor, WORKS, name, "stacks by %s; names and lines%s", source,
		       binary->debug ? " from a debug file" : "");
	else if (binary->mini_debug || binary->source->is_vdso ||
		 elf_file_section(described, ".symtab"))
		report(doctor, WORKS, name, "stacks by %s; names, but no lines", source);
	else
		report(doctor, LIMITED, name,
		       "stacks by %s; exported names only: install its debug package, or use "
		       "--debuginfod",
		       source);
}

static void examine_sources(struct doctor *doctor, const struct binary *binary)
{
	const char *name = path_basename(binary->source->path);
	SCOPED(detections) detections;

	detections_init(&detections, binary->elf);
	vec_for_each(detection, &detections.list) {
		for (char *rest = buffer_string(&detection->summary); *rest;)
			report(doctor, WORKS, name, "%s", strsep(&rest, "\n"));
		if (detection->refusal)
			report(doctor, LIMITED, name, "%s, as %s",
			       detection->reader->wording.refused_briefly, detection->refusal);
	}
}

struct examination {
	struct doctor *doctor;
	struct file_registry files;
	struct binary_set binaries;
	struct address_space space;
	bool has_anonymous_code;
};

static void examine_mapping(void *context, u32 tid, const struct code_mapping *mapping)
{
	struct examination *examination = context;
	const struct mapped_file *file =
		file_registry_find(&examination->files, tid, mapping, UINT64_MAX);
	struct binary *binary = file ? binary_set_get(&examination->binaries, file) : NULL;
	struct mapping mapped = {mapping->start, mapping->end, mapping->offset, binary};

	if (binary && !binary->is_loaded) {
		examine_binary(examination->doctor, binary);
		examine_sources(examination->doctor, binary);
	}
	address_space_map(&examination->space, mapped, 0);
	/* The kernel's own pages, such as [vsyscall], have names in brackets. */
	examination->has_anonymous_code |=
		!file && (*mapping->path != '[' || starts_with(mapping->path, "[anon"));
}

static void examine_generated_code(struct doctor *doctor, u32 pid,
				   const struct address_space *space)
{
	struct jit_budget none = {0};
	struct jit_files *files = jit_files_create(pid, &none);

	jit_files_find(files, space, 0, 1);

	auto_free char *advice = explain_unnamed_code(files, space);

	if (jit_files_exist(files))
		report(doctor, WORKS, "generated code",
		       "stacks by frame pointers; names by its own map");
	else
		report(doctor, LIMITED, "generated code", "%s",
		       advice ?: "has no names, and is unwound by frame pointers");
	jit_files_destroy(files);
}

static void examine_process(struct doctor *doctor, u32 pid)
{
	const struct debug_search search = {0};
	struct examination examination = {.doctor = doctor, .binaries = {.search = &search}};
	struct process_status status;
	struct error error;

	printf("\nProcess %u\n", pid);
	if (!check_process(pid, &status, &error)) {
		report(doctor, BROKEN, "process", "%s", error.message);
		return;
	}
	report(doctor, WORKS, "process", "%s, with %u thread%s", status.comm, status.threads,
	       plural(status.threads));
	if (!visit_code_mappings(status.pid, examine_mapping, &examination) &&
	    !status.is_kernel_thread)
		report(doctor, BROKEN, "mappings", "cannot read /proc/%u/maps; run with sudo",
		       status.pid);
	if (examination.has_anonymous_code)
		examine_generated_code(doctor, status.pid, &examination.space);
	address_space_deinit(&examination.space);
	binary_set_deinit(&examination.binaries);
	file_registry_deinit(&examination.files);
}

int run_doctor(int argc, char **argv)
{
	static const struct command_line command = {
		"profbpf doctor", IN_DOCTOR,
		.help = "Tries what profiling needs on this machine, and tells how to get what is "
			"missing. Exits with 1 if profiling would fail."};
	auto_options struct options *options = parse_arguments(&command, argc, argv);
	struct doctor doctor = {report};

	if (options->operands.count)
		usage_error("unexpected argument '%s'; to examine a process, give -p PID",
			    *options->operands.items);
	examine_machine(&doctor);
	vec_for_each(pid, &options->target.pids)
		examine_process(&doctor, *pid);
	return doctor.found_fault ? EXIT_FAILED : EXIT_DONE;
}
