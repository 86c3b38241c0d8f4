#include "model/own_code.h"

#include <string.h>

#include "base/text.h"
#include "model/language.h"
#include "model/runtime.h"

bool is_standard_frame(const struct catalog *catalog, const struct frame *frame)
{
	static const char *const prefixes[] = {"std::", "<std::", "core::", "<core::", NULL};
	const char *name = frame_name(catalog, frame), *module = frame_module_name(catalog, frame);

	for_each_runtime(runtime)
		if (runtime->language &&
		    starts_with_any(name, runtime->language->runtime_functions))
			return true;
	return starts_with_any(name, prefixes) || frame->flags & FRAME_KERNEL ||
	       (module ? *module == '[' : *name == '[') || is_in_c_library(catalog, frame);
}

/* By where Cargo, the system and each language keep what they have installed. */
bool is_own_frame(const struct catalog *catalog, const struct frame *frame)
{
	static const char *const directories[] = {"/rustc/", "/registry/src/", "-linux-gnu/",
						  "/usr/include/"};
	const char *file = catalog_string(catalog, frame->file),
		   *path = catalog_string(catalog, catalog_module(catalog, frame->module)->path);

	for (size_t i = 0; i < ARRAY_SIZE(directories); i++)
		if (strstr(file, directories[i]) || strstr(path, directories[i]))
			return false;
	return !is_standard_frame(catalog, frame) && !starts_with(path, "/usr/lib64/") &&
	       strcmp(frame_name(catalog, frame), "_start") != 0 &&
	       !is_in_language_library(catalog, frame);
}

u32 innermost_own(const struct catalog *catalog, u32 stack)
{
	while (stack && !is_own_frame(catalog, innermost_frame_of(catalog, stack)))
		stack = catalog_stack(catalog, stack).caller;
	return stack;
}

/* An interpreter's own native frames lie between those that it runs. */
static bool only_passes_on(const struct catalog *catalog, const struct frame *frame,
			   const struct frame *callee)
{
	return is_standard_frame(catalog, frame) ||
	       (frame_language(callee) && !frame_language(frame));
}

u32 own_entry(const struct catalog *catalog, u32 stack)
{
	u32 entry = innermost_own(catalog, stack);

	for (u32 at = entry; at; at = catalog_stack(catalog, at).caller) {
		const struct frame *frame = innermost_frame_of(catalog, at);

		if (is_own_frame(catalog, frame))
			entry = at;
		else if (!only_passes_on(catalog, frame, innermost_frame_of(catalog, entry)))
			break;
	}
	return entry;
}
