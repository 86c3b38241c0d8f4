#include "process/namer.h"

#include "base/text.h"
#include "binary/demangle.h"

struct named_binary {
	u32 module;
	struct map runs; /* by address: a position in frame_runs, plus 1 */
};

void namer_init(struct namer *namer, struct catalog *catalog)
{
	*namer = (struct namer){.catalog = catalog};
}

void namer_deinit(struct namer *namer)
{
	map_for_each(slot, &namer->binaries) {
		struct named_binary *named = map_slot_pointer(slot);

		map_deinit(&named->runs);
		free(named);
	}
	map_deinit(&namer->binaries);
	map_deinit(&namer->kernel_frames);
	vec_deinit(&namer->frame_runs);
	vec_deinit(&namer->notes);
	kernel_symbols_deinit(&namer->kernel);
	buffer_deinit(&namer->scratch);
}

static u32 add_module(struct namer *namer, const char *path, const char *build_id)
{
	struct catalog *catalog = namer->catalog;

	return catalog_add_module(catalog,
				  (struct module){catalog_add_string(catalog, path_basename(path)),
						  catalog_add_string(catalog, path),
						  catalog_add_string(catalog, build_id)});
}

/* A frame for all code in some place that has no names, so that its time adds up in one row. */
static u32 add_placeholder(struct namer *namer, const char *name, u32 module, u64 flags)
{
	return catalog_add_frame(namer->catalog,
				 (struct frame){.name = catalog_add_string(namer->catalog, name),
						.module = module,
						.flags = flags});
}

/* Takes over the text. */
static void add_note(struct namer *namer, char *text)
{
	vec_push(&namer->notes, catalog_add_string(namer->catalog, text));
	free(text);
}

static struct named_binary *named_binary_of(struct namer *namer, const struct binary *binary)
{
	struct named_binary *named = map_get_pointer(&namer->binaries, (uintptr_t)binary);
	const char *path = binary->source->path;

	if (named)
		return named;
	named = NEW(struct named_binary);
	named->module = add_module(namer, path, binary->elf ? binary->elf->build_id : "");
	map_put_pointer(&namer->binaries, (uintptr_t)binary, named);
	if (!binary->elf && !binary->source->is_vdso && !mapped_file_is_intact(binary->source))
		add_note(namer, xasprintf("%s was gone or changed before it could be read, so its "
					  "functions have no names",
					  path));
	return named;
}

static u32 add_name(struct namer *namer, const char *symbol)
{
	return symbol ? catalog_add_string(namer->catalog, demangle(symbol, &namer->scratch)) : 0;
}

static void add_frame_run(struct namer *namer, struct binary *binary, u32 module, u64 address)
{
	struct source_frames found;
	u64 function_start = address;

	binary_locate(binary, address, &found, &function_start);
	vec_push(&namer->frame_runs, found.count);
	for (size_t i = found.count; i--;) {
		const struct source_frame *source = &found.frames[i];
		struct frame frame = {
			.address = address,
			.name = add_name(namer, source->name),
			.module = module,
			.file = catalog_add_string(namer->catalog, source->file),
			.line = source->line,
			.flags = i + 1 < found.count ? FRAME_INLINED : 0,
		};

		if (!frame.name && !frame.flags) {
			auto_free char *name =
				xasprintf("%s+0x%" PRIx64, path_basename(binary->source->path),
					  function_start);

			frame.name = catalog_add_string(namer->catalog, name);
		}
		vec_push(&namer->frame_runs, catalog_add_frame(namer->catalog, frame));
	}
}

static u32 frame_without_names(struct namer *namer, const struct mapping *mapping)
{
	if (!mapping)
		return 0;
	if (!mapping->binary)
		return add_placeholder(namer, "[anonymous code]",
				       add_module(namer, "[anonymous]", ""), 0);

	u32 module = named_binary_of(namer, mapping->binary)->module;
	const char *file = path_basename(mapping->binary->source->path);
	auto_free char *name = xasprintf(*file == '[' ? "%s" : "[%s]", file);

	return add_placeholder(namer, name, module, 0);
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
		run = namer->frame_runs.count + 1;
		map_put(&named->runs, address, run);
		add_frame_run(namer, mapping->binary, named->module, address);
	}
	for (u32 i = 0; i < namer->frame_runs.items[run - 1]; i++)
		caller =
			catalog_add_stack(namer->catalog, caller, namer->frame_runs.items[run + i]);
	return caller;
}

static u32 add_kernel_frame(struct namer *namer, u64 address)
{
	struct kernel_function function;

	if (!namer->has_read_kernel) {
		namer->has_read_kernel = true;
		kernel_symbols_init(&namer->kernel);
		if (!namer->kernel.sorted.count)
			add_note(namer, xstrdup("kernel functions have no names, as /proc/kallsyms "
						"hides their "
						"addresses; try: sysctl kernel.kptr_restrict=1"));
	}
	if (!kernel_symbols_find(&namer->kernel, address, &function))
		return add_placeholder(namer, "[kernel]", add_module(namer, "[kernel]", ""),
				       FRAME_KERNEL);
	/* The address is left out: a recording that is passed around must not give away KASLR. */
	return add_placeholder(namer, demangle(function.name, &namer->scratch),
			       add_module(namer, function.module, ""), FRAME_KERNEL);
}

u32 namer_push_kernel(struct namer *namer, u32 caller, u64 address)
{
	u32 frame = map_get(&namer->kernel_frames, address);

	if (!frame) {
		frame = add_kernel_frame(namer, address);
		map_put(&namer->kernel_frames, address, frame);
	}
	return catalog_add_stack(namer->catalog, caller, frame);
}
