#include "process/namer.h"

#include "base/text.h"
#include "binary/demangle.h"

#define MAX_FILE_NOTES 20

struct named_binary {
	u32 module;
	struct map runs;     /* by address: a position in frame_runs, plus 1 */
	VEC(u32) frame_runs; /* for each named address: a count, then frames, outermost first */
};

static void destroy_named(struct named_binary *named)
{
	if (!named)
		return;
	map_deinit(&named->runs);
	vec_deinit(&named->frame_runs);
	free(named);
}

void namer_forget(struct namer *namer, const struct binary *binary)
{
	destroy_named(map_get_pointer(&namer->binaries, (uintptr_t)binary));
	map_remove(&namer->binaries, (uintptr_t)binary);
}

void namer_deinit(struct namer *namer)
{
	map_destroy(&namer->binaries, destroy_named);
	map_deinit(&namer->kernel_frames);
	vec_deinit(&namer->notes);
	map_deinit(&namer->given_notes);
	kernel_symbols_deinit(&namer->kernel);
	buffer_deinit(&namer->scratch);
}

void namer_restart(struct namer *namer)
{
	struct namer next = {namer->catalog, .kernel = namer->kernel,
			     .has_read_kernel = namer->has_read_kernel,
			     .generation = namer->generation + 1};

	memcpy(next.unwinder_states, namer->unwinder_states, sizeof(next.unwinder_states));
	namer->kernel = (struct kernel_symbols){0};
	namer_deinit(namer);
	*namer = next;
}

u32 namer_module(struct namer *namer, const char *path, const char *build_id)
{
	struct catalog *catalog = namer->catalog;

	return catalog_add_module(catalog,
				  (struct module){catalog_add_string(catalog, path_basename(path)),
						  catalog_add_string(catalog, path),
						  catalog_add_string(catalog, build_id)});
}

/* A frame for all code in some place that has no names, so that its time adds up in one row. */
static u32 add_placeholder(struct namer *namer, const char *name, u32 module, u32 flags)
{
	return catalog_add_frame(namer->catalog,
				 (struct frame){.name = catalog_add_string(namer->catalog, name),
						.module = module,
						.flags = flags});
}

void namer_note(struct namer *namer, char *text)
{
	u32 note = catalog_add_string(namer->catalog, text);

	if (!map_get(&namer->given_notes, note) && namer->given_notes.count < MAX_FILE_NOTES) {
		map_put(&namer->given_notes, note, true);
		vec_push(&namer->notes, note);
	}
	free(text);
}

static struct named_binary *named_binary_of(struct namer *namer, const struct binary *binary)
{
	struct named_binary *named = map_get_pointer(&namer->binaries, (uintptr_t)binary);
	const char *path = binary->source->path;

	if (named)
		return named;
	named = map_get_or_new(&namer->binaries, (uintptr_t)binary, struct named_binary);
	named->module = namer_module(namer, path, binary->elf ? binary->elf->build_id : "");
	if (binary->source->is_crowded_out)
		namer_note(namer,
			   xstrdup("there are too few descriptors for all the files, so some have "
				   "no names and cannot be unwound; raise ulimit -n"));
	else if (!binary->elf && !binary->source->is_vdso && !mapped_file_is_intact(binary->source))
		namer_note(namer,
			   xasprintf("%s was gone or changed before it could be read, so its "
				     "functions have no names",
				     path));
	return named;
}

static void explain_missing_lines(struct namer *namer, const struct binary *binary)
{
	if (binary->set->limits.skips_dwarf && !binary->source->is_trusted)
		namer_note(namer, xstrdup("-a takes lines and inlined calls only from the host's "
					  "own files; for the others, use -p or --container"));
	else
		namer_note(namer, xasprintf("%s has no lines, as its DWARF would take too much to "
					    "read; raise --max-memory",
					    binary->source->path));
}

static void add_frame_run(struct namer *namer, struct binary *binary, struct named_binary *named,
			  u64 address)
{
	struct source_frames found;
	u64 function_start = address;
	bool was_dwarf_skipped = binary->is_dwarf_skipped;

	binary_locate(binary, address, &found, &function_start);
	if (binary->is_dwarf_skipped && !was_dwarf_skipped && !binary->functions)
		explain_missing_lines(namer, binary);
	vec_push(&named->frame_runs, found.count);
	for (size_t i = found.count; i--;) {
		const struct source_frame *source = &found.frames[i];
		bool is_symbol = source->name && !found.is_demangled;
		const char *name =
			is_symbol ? demangle(source->name, &namer->scratch) : source->name;
		struct frame frame = {
			.address = address,
			.name = catalog_add_string(namer->catalog, name),
			.module = named->module,
			.file = catalog_add_string(namer->catalog, source->file),
			.line = source->line,
			.flags = i + 1 < found.count ? FRAME_INLINED : 0,
		};

		if (!frame.name && !frame.flags) {
			auto_free char *place =
				xasprintf("%s+0x%" PRIx64, path_basename(binary->source->path),
					  function_start);

			frame.name = catalog_add_string(namer->catalog, place);
		}
		vec_push(&named->frame_runs, catalog_add_frame(namer->catalog, frame));
	}
}

static u32 frame_without_names(struct namer *namer, const struct mapping *mapping)
{
	if (!mapping)
		return 0;
	if (!mapping->binary)
		return add_placeholder(namer, "[anonymous code]",
				       namer_module(namer, "[anonymous]", ""), 0);

	const struct binary *binary = mapping->binary;
	const char *path = binary->source->path, *file = path_basename(path);
	auto_free char *name = xasprintf(*file == '[' ? "%s" : "[%s]", file);

	if (!binary_is_unread(binary))
		return add_placeholder(namer, name, named_binary_of(namer, binary)->module, 0);
	namer_note(namer,
		   xasprintf("%s would have taken too much to read, so its functions have no "
			     "names; %suse -p",
			     path, binary->is_too_costly ? "raise --max-memory, or " : ""));
	return add_placeholder(namer, name, namer_module(namer, path, ""), 0);
}

u32 namer_push_user(struct namer *namer, u32 caller, const struct address_space *space, u64 address)
{
	const struct mapping *mapping = address_space_find(space, address);

	if (!mapping || !mapping_file_address(mapping, address, &address))
		return catalog_add_stack(namer->catalog, caller,
					 frame_without_names(namer, mapping));

	struct named_binary *named = named_binary_of(namer, mapping->binary);
	u64 run = map_get(&named->runs, address);

	if (!run) {
		run = named->frame_runs.count + 1;
		map_put(&named->runs, address, run);
		add_frame_run(namer, mapping->binary, named, address);
	}
	return catalog_add_frames(namer->catalog, caller, named->frame_runs.items + run,
				  named->frame_runs.items[run - 1]);
}

void namer_read_kernel(struct namer *namer)
{
	if (namer->has_read_kernel)
		return;
	namer->has_read_kernel = true;
	kernel_symbols_init(&namer->kernel);
	if (!namer->kernel.sorted.count)
		namer_note(namer, xstrdup("kernel functions have no names, as /proc/kallsyms hides "
					  "their addresses; it takes CAP_SYSLOG, and "
					  "kernel.kptr_restrict below 2"));
}

static u32 kernel_frame_at(struct namer *namer, u64 address)
{
	u32 frame = map_get(&namer->kernel_frames, address);
	struct kernel_function function;

	if (frame)
		return frame;
	namer_read_kernel(namer);
	if (!kernel_symbols_find(&namer->kernel, address, &function))
		function = (struct kernel_function){.name = "[kernel]", .module = "[kernel]"};
	/* The address is left out: a recording that is passed around must not give away KASLR. */
	frame = add_placeholder(namer, demangle(function.name, &namer->scratch),
				namer_module(namer, function.module, ""), FRAME_KERNEL);
	map_put(&namer->kernel_frames, address, frame);
	return frame;
}

u32 namer_push_kernel(struct namer *namer, u32 caller, u64 address)
{
	return catalog_add_stack(namer->catalog, caller, kernel_frame_at(namer, address));
}

const char *namer_kernel_function(struct namer *namer, u64 address)
{
	u32 frame = kernel_frame_at(namer, address);
	const char *name =
		catalog_string(namer->catalog, catalog_frame(namer->catalog, frame)->name);

	return *name == '[' ? "" : name;
}
