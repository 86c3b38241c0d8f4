#include "process/jit_names.h"

#include "base/text.h"

struct jit_runtime {
	const char *name;
	const char *files; /* one of which it maps */
	const char *for_a_map, *for_the_rest, *for_frame_pointers;
};

static const struct jit_runtime runtimes[] = {
	{"Java", "libjvm.so",
	 "start it with -XX:+PreserveFramePointer, and once it is warm run 'jcmd PID "
	 "Compiler.perfmap'",
	 "run 'jcmd PID Compiler.perfmap' again",
	 "stacks end in Java's code; start it with -XX:+PreserveFramePointer"},
	{"Node", "node,nodejs,libnode.so",
	 "start it with --perf-basic-prof --interpreted-frames-native-stack"},
	{".NET", "libcoreclr.so", "start it with DOTNET_PerfMapEnabled=1"},
};

static const struct jit_runtime *runtime_of(const struct address_space *space)
{
	vec_for_each(mapping, &space->mappings) {
		auto_free char *file = xstrdup(
			mapping->binary ? path_basename(mapping->binary->source->path) : "");
		char *version = strstr(file, ".so.");

		if (version)
			version[strlen(".so")] = '\0';
		for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++)
			if (is_listed(runtimes[i].files, file))
				return &runtimes[i];
	}
	return NULL;
}

char *explain_unnamed_code(const struct jit_files *files, const struct address_space *space)
{
	const struct jit_runtime *runtime = runtime_of(space);

	if (jit_files_refusal(files))
		return xasprintf("a process's /tmp/perf-PID.map is not read, as %s",
				 jit_files_refusal(files));
	if (runtime && !jit_files_exist(files))
		return xasprintf("%s's code has no names; %s", runtime->name, runtime->for_a_map);
	if (runtime && runtime->for_the_rest)
		return xasprintf("some of %s's code is newer than its map; %s", runtime->name,
				 runtime->for_the_rest);
	return NULL;
}

const char *explain_missing_frame_pointers(const struct address_space *space)
{
	const struct jit_runtime *runtime = runtime_of(space);

	return runtime ? runtime->for_frame_pointers : NULL;
}

/* Takes a ":123" off the end. */
static u32 take_number(char *text)
{
	char *colon = strrchr(text, ':');

	if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")])
		return 0;
	*colon = '\0';
	return min_u64(strtoul(colon + 1, NULL, 10), INT32_MAX);
}

/* As in "JS:*get size /app/cache.js:12:9", where the star is the tier. Either part may hold spaces.
 */
static bool split_v8_name(char *text, struct source_frame *frame)
{
	static const char *const starts[] = {" /", " file://", " node:"};
	size_t kind_size = strcspn(text, ":");
	auto_free char *kind = must_exist(strndup(text, kind_size));

	if (!text[kind_size] ||
	    !is_listed("JS,LazyCompile,Function,InterpretedFunction,Script,Eval", kind))
		return false;

	char *name = text + kind_size + 1, *file = NULL;

	name += strspn(name, "~^+*'");
	for (size_t i = 0; i < ARRAY_SIZE(starts) && !file; i++)
		file = strstr(name, starts[i]);
	file = file ?: strrchr(name, ' ');
	if (file) {
		*file++ = '\0';

		u32 last = take_number(file);

		frame->line = take_number(file) ?: last;
		frame->file = file + (starts_with(file, "file://") ? strlen("file://") : 0);
	}
	frame->name = *name ? name : "(anonymous)";
	return true;
}

/* As in "int shop.Cart.total(java.lang.String, int)". */
static void split_java_name(char *text, struct source_frame *frame)
{
	char *space = strchr(text, ' '), *parameters = strchr(text, '(');

	if (space && parameters && space < parameters && ends_with(text, ")") &&
	    !memchr(space + 1, ' ', parameters - space) && memchr(space, '.', parameters - space)) {
		*parameters = '\0';
		frame->name = space + 1;
	}
}

u32 jit_frame_of(struct namer *namer, struct jit_code *code)
{
	if (code->frame && code->frame_generation == namer->generation)
		return code->frame;

	auto_free char *text = xstrdup(code->name);
	struct source_frame source = {text};

	if (!split_v8_name(text, &source))
		split_java_name(text, &source);
	code->frame_generation = namer->generation;
	code->frame = catalog_add_frame(
		namer->catalog,
		(struct frame){
			.name = catalog_add_string(namer->catalog, source.name),
			.module = namer_module(
				namer, source.file && *source.file ? source.file : "[jit]", ""),
			.file = catalog_add_string(namer->catalog, source.file),
			.line = source.line,
			.flags = FRAME_JIT});
	return code->frame;
}
