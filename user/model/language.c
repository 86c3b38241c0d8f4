#include "model/language.h"

#include "base/text.h"
#include "model/runtime.h"

const struct language_facts *frame_language(const struct frame *frame)
{
	if (frame->kind == FRAME_NATIVE)
		return NULL;
	for_each_runtime(runtime)
		if (runtime->language && runtime->language->frame_kind == frame->kind)
			return runtime->language;
	return NULL;
}

static const char *path_of(const struct catalog *catalog, const struct frame *frame)
{
	return catalog_string(catalog, catalog_module(catalog, frame->module)->path);
}

/* 0 if other code lies between. */
static u32 caller_in(const struct language_facts *language, const struct catalog *catalog,
		     u32 stack)
{
	for (; stack; stack = catalog_stack(catalog, stack).caller) {
		const struct frame *frame = innermost_frame_of(catalog, stack);
		const char *path = path_of(catalog, frame);

		if (frame->kind == language->frame_kind)
			break;
		if (!starts_with_any(path_basename(path), language->engine_files) &&
		    !(language->engine_directory && strstr(path, language->engine_directory)))
			return 0;
	}
	return stack;
}

bool is_in_c_library(const struct catalog *catalog, const struct frame *frame)
{
	const char *module = frame_module_name(catalog, frame) ?: "";

	return starts_with(module, "libc.so") || starts_with(module, "libc-") ||
	       starts_with(module, "libpthread") || starts_with(module, "ld-musl");
}

u32 interpreted_caller(const struct catalog *catalog, u32 stack)
{
	u32 caller = 0;

	for_each_runtime(runtime)
		if (!caller && runtime->language && runtime->language->frame_kind)
			caller = caller_in(runtime->language, catalog, stack);
	return caller ?: stack;
}

bool is_in_language_library(const struct catalog *catalog, const struct frame *frame)
{
	const char *file = catalog_string(catalog, frame->file), *path = path_of(catalog, frame);

	for_each_runtime(runtime) {
		const struct language_facts *language = runtime->language;

		if (!language)
			continue;
		if (frame->kind != language->frame_kind &&
		    starts_with_any(path_basename(path), language->engine_files))
			return true;
		if (language->is_in_library &&
		    language->is_in_library(frame_name(catalog, frame), file))
			return true;
		for (const char *const *part = language->library_directories; part && *part; part++)
			if (strstr(file, *part) || strstr(path, *part))
				return true;
	}
	return false;
}
