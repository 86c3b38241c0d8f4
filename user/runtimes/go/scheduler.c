#include "runtimes/go/scheduler.h"

#include <string.h>

#include "base/text.h"
#include "binary/pointers.h"
#include "runtimes/go/pclntab.h"

#define MAX_WAIT_REASONS 256
#define STRING_SIZE (2 * sizeof(u64))

const struct g_layout *g_layout_of(u32 release)
{
	static const struct g_layout layouts[NEWEST_SCHEDULER - OLDEST_SCHEDULER + 1] = {
		{104, 144, 176, 312, 360}, {104, 144, 176, 312, 360}, {104, 144, 176, 296, 344},
		{104, 144, 176, 296, 344}, {104, 152, 184, 304, 352}, {104, 152, 184, 304, 352},
		{96, 144, 176, 296, 344},  {96, 144, 176, 304, 352},  {96, 144, 176, 304, 352},
	};

	return release - OLDEST_SCHEDULER < ARRAY_SIZE(layouts)
		       ? &layouts[release - OLDEST_SCHEDULER]
		       : NULL;
}

/* The runtime's table of them begins "", "GC assist marking", "IO wait". */
wait_reason_list go_wait_reasons(const struct elf_file *file)
{
	static const char second[] = "GC assist marking";
	SCOPED(pointers) pointers = pointers_of(file);
	auto_vec address_list places = {0};
	wait_reason_list reasons = {0};
	u64 entry = 0;

	find_pointers_to_bytes(&pointers, bytes_of(second, strlen(second)), 0, &places);
	vec_for_each(place, &places)
		if (pointer_at(&pointers, *place + 8) == strlen(second) &&
		    pointer_at(&pointers, *place + 24) == strlen("IO wait"))
			entry = *place;
	vec_push(&reasons, xstrdup("waiting"));
	for (; entry && reasons.count < MAX_WAIT_REASONS; entry += STRING_SIZE) {
		char *text = text_in_file(file, pointer_at(&pointers, entry),
					  pointer_at(&pointers, entry + 8));

		if (!text)
			break;
		vec_push(&reasons, text);
	}
	return reasons;
}

/* `go f(x)` starts in a wrapper. One that calls a function value has the line of the `go`. */
u32 goroutine_location(struct catalog *catalog, const struct address_space *space, u64 start)
{
	const struct mapping *mapping = address_space_find(space, start);
	struct source_frames found = {0};
	u64 address;

	if (mapping && mapping_file_address(mapping, start, &address) &&
	    go_table_of(mapping->binary))
		go_table_locate(go_table_of(mapping->binary),
				go_table_unwrap(go_table_of(mapping->binary), address), &found);

	struct source_frame source =
		found.count ? found.frames[found.count - 1] : (struct source_frame){"[unknown]"};

	return catalog_add_frame(catalog,
				 (struct frame){.name = catalog_add_string(catalog, source.name),
						.file = catalog_add_string(catalog, source.file),
						.line = source.file ? source.line : 0});
}

bool is_system_goroutine(const char *function)
{
	return starts_with(function, "runtime.") &&
	       !is_listed("runtime.main,runtime.corostart", function);
}

static const char *name_of(const struct catalog *catalog, u32 frame)
{
	return frame_name(catalog, catalog_frame(catalog, frame));
}

static bool only_starts(const char *function)
{
	return is_listed("runtime.goexit,runtime.main,runtime.corostart", function) ||
	       strstr(function, ".gowrap");
}

u32 goroutine_stack(struct catalog *catalog, const struct binary *program, u32 stack)
{
	u32 frames[MAX_STACK_DEPTH];
	size_t depth = catalog_stack_frames(catalog, stack, frames), first = 1;

	if (depth < 2 || strcmp(name_of(catalog, frames[0]), "runtime.goexit") != 0)
		return 0;
	/* Before Go 1.22, a wrapper is named as a closure is. */
	if (depth > 2 && program && go_table_of(program) &&
	    go_table_is_wrapper(go_table_of(program),
				catalog_frame(catalog, frames[first])->address))
		first++;
	while (first + 1 < depth && only_starts(name_of(catalog, frames[first])))
		first++;
	return catalog_add_frames(catalog, 0, frames + first, depth - first);
}

u32 goroutine_chain(struct namer *namer, const struct address_space *space, const u64 *pcs,
		    size_t count)
{
	struct catalog *catalog = namer->catalog;
	const struct mapping *root = count ? address_space_find(space, pcs[count - 1]) : NULL;
	u32 stack = 0, frames[MAX_STACK_DEPTH];

	while (count--)
		stack = namer_push_user(namer, stack, space, pcs[count]);
	while (catalog_stack(catalog, stack).depth > 2 &&
	       starts_with(name_of(catalog, catalog_stack(catalog, stack).frame), "runtime."))
		stack = catalog_stack(catalog, stack).caller;
	if (!stack)
		return 0;
	return goroutine_stack(catalog, root ? root->binary : NULL, stack)
		       ?: catalog_add_frames(catalog, catalog_add_mark(catalog, 0, "[cut]"), frames,
					     catalog_stack_frames(catalog, stack, frames));
}
