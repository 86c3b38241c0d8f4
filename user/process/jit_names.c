#include "process/jit_names.h"

#include "base/text.h"
#include "process/unwinder.h"

static const struct jit *jit_of(const struct address_space *space)
{
	vec_for_each(mapping, &space->mappings) {
		auto_free char *file = xstrdup(
			mapping->binary ? path_basename(mapping->binary->source->path) : "");
		char *version = strstr(file, ".so.");

		if (version)
			version[strlen(".so")] = '\0';
		for_each_unwinder(unwinder)
			if (unwinder->jit.files && is_listed(unwinder->jit.files, file))
				return &unwinder->jit;
	}
	return NULL;
}

char *explain_unnamed_code(const struct jit_files *files, const struct address_space *space)
{
	const struct jit *jit = jit_of(space);

	if (jit_files_refusal(files))
		return xasprintf("a process's /tmp/perf-PID.map is not read, as %s",
				 jit_files_refusal(files));
	if (jit && !jit_files_exist(files))
		return xasprintf("%s's code has no names; %s", jit->name, jit->advice_without_map);
	if (jit && jit->advice_for_stale_map)
		return xasprintf("some of %s's code is newer than its map; %s", jit->name,
				 jit->advice_for_stale_map);
	return NULL;
}

const char *explain_missing_frame_pointers(const struct address_space *space)
{
	const struct jit *jit = jit_of(space);

	return jit ? jit->advice_for_frame_pointers : NULL;
}

u32 jit_frame_of(struct namer *namer, struct jit_code *code)
{
	if (code->frame && code->frame_generation == namer->generation)
		return code->frame;

	auto_free char *text = xstrdup(code->name);
	struct source_frame source = {text};
	bool is_split = false;

	for_each_unwinder(unwinder)
		is_split = is_split ||
			   (unwinder->jit.split_name && unwinder->jit.split_name(text, &source));
	code->frame_generation = namer->generation;
	code->frame = catalog_add_frame(
		namer->catalog,
		(struct frame){
			.name = catalog_add_string(namer->catalog, source.name),
			.module = namer_module(
				namer, source.file && *source.file ? source.file : "[jit]", ""),
			.file = catalog_add_string(namer->catalog, source.file),
			.line = source.line,
			.kind = FRAME_JIT});
	return code->frame;
}
