/* What the reader knows of a file: its version of tokio, its kinds of task, and their names. */
#include "base/text.h"
#include "runtimes/tokio/reader.h"

#define OLDEST_MINOR 39
#define NEWEST_MINOR 55
#define VERSION_REACH 24 /* before the path in a panic */
#define MAX_CELL_SIZE (256 * MIB)
#define MAX_JUMP_SIZE 32

bool has_tokio(const struct elf_file *file)
{
	struct bytes comment = elf_section_bytes(elf_file_section(file, ".comment"));

	return (file->is_program ||
		(comment.size && memmem(comment.data, comment.size, "rustc", 5))) &&
	       elf_file_has_text(file, PATH_IN_PANICS);
}

/* Cargo unpacks a crate into a directory that has its version. A copy elsewhere may have none. */
static bool check_version(const struct elf_file *file, struct error *error)
{
	auto_vec address_list places = {0};

	find_bytes(file, bytes_of(PATH_IN_PANICS, strlen(PATH_IN_PANICS)), &places);
	vec_for_each(place, &places) {
		auto_buffer struct buffer storage = {0};
		struct bytes before =
			elf_file_read(file, *place - VERSION_REACH, VERSION_REACH, &storage);
		const u8 *slash = before.size ? memrchr(before.data, '/', before.size) : NULL;
		auto_free char *crate =
			slash ? xstrndup((const char *)slash, before.data + before.size - slash)
			      : NULL;
		const char *version =
			crate && starts_with(crate, "/tokio-") ? crate + strlen("/tokio-") : "";
		u64 minor = starts_with(version, "1.") ? strtoul(version + 2, NULL, 10) : 0;

		if (*version >= '0' && *version <= '9' &&
		    (minor < OLDEST_MINOR || minor > NEWEST_MINOR))
			return error_set(error,
					 "its tasks are not read, as it has tokio %s, and profbpf "
					 "knows 1.%d to 1.%d",
					 version, OLDEST_MINOR, NEWEST_MINOR);
	}
	return true;
}

static void find_polls(const struct binary *binary, struct map *polls)
{
	vec_for_each(symbol, &binary->symbols.sorted) {
		if (!strstr(symbol->name, "5tokio7runtime4task3raw4poll"))
			continue;

		auto_free char *name = rust_path_at(binary, symbol->address);

		if (!strcmp(name, "tokio::runtime::task::raw::poll"))
			map_put(polls, symbol->address, true);
	}
}

static void add_kind(struct tokio_file *file, const struct binary *binary,
		     const struct task_kind *kind)
{
	u64 trailer = pointer_at(&file->pointers, kind->vtable + VTABLE_TRAILER_OFFSET),
	    scheduler = pointer_at(&file->pointers, kind->vtable + VTABLE_SCHEDULER_OFFSET),
	    id = pointer_at(&file->pointers, kind->vtable + VTABLE_ID_OFFSET);

	if (scheduler <= HEADER_OWNER || id < scheduler || trailer <= id || trailer > MAX_CELL_SIZE)
		return;

	struct readable_kind *readable =
		map_get_or_new(&file->by_vtable, kind->vtable, struct readable_kind);

	*readable = (struct readable_kind){kind, trailer, scheduler, id};
	map_put_pointer(&file->by_poll, kind->poll, readable);

	/* It often only jumps to the function that does the work, and so is on no stack. */
	auto_body struct function_body body = {0};

	if (function_around(binary, kind->poll).end - kind->poll <= MAX_JUMP_SIZE &&
	    function_body_init(&body, binary, kind->poll))
		vec_for_each(call, &body.tail_calls)
			map_put_pointer(&file->by_poll, call->target, readable);
}

/* Line tables alone describe no types. */
static bool has_types(struct tokio_file *file, struct binary *binary)
{
	const struct task_kind *kind =
		vec_find(each, &file->kinds, !each->is_ignored) ?: file->kinds.items;

	if (kind)
		layout_of_task(&file->layouts, binary, kind->poll);
	return kind ? file->layouts.types.count : binary_dwarf(binary) != NULL;
}

bool open_tokio_file(void *state, struct binary *binary, struct error *error)
{
	struct tokio_file *file = state;
	auto_map struct map polls = {0};

	tokio_layouts_init(&file->layouts);
	if (!machine.follows_all_runtimes)
		return error_set(error, "tokio's tasks are not read on " MACHINE_NAME);
	if (!check_version(binary->elf, error))
		return false;
	if (!vec_find(symbol, &binary->symbols.sorted, strstr(symbol->name, "5tokio7runtime")))
		return error_set(error,
				 "its tokio tasks are not read, as it is stripped; build with "
				 "strip = false in Cargo's profile, or give --debug-dir");
	find_polls(binary, &polls);
	file->pointers = pointers_of(binary->elf);
	find_task_kinds(binary, &polls, &file->kinds);
	vec_for_each(kind, &file->kinds)
		add_kind(file, binary, kind);
	if (polls.count && !file->by_vtable.count)
		return error_set(error,
				 "its tasks are not read, as its tokio has an unknown layout");
	file->has_types = has_types(file, binary);
	if (!file->has_types)
		error_set(error, NOTE_WITHOUT_TYPES);
	return true;
}

static void forget_ids_of(struct tokio_file *file)
{
	map_deinit(&file->frames);
	chain_cache_deinit(&file->chains);
}

void forget_tokio_ids(struct task_reading *reading)
{
	forget_ids_of(reading->file);
}

void deinit_tokio_file(void *state)
{
	struct tokio_file *file = state;

	forget_ids_of(file);
	task_kinds_deinit(&file->kinds);
	map_destroy(&file->by_vtable, free);
	map_deinit(&file->by_poll);
	pointers_deinit(&file->pointers);
	future_layouts_deinit(&file->layouts);
	map_deinit(&file->dyn_steps);
	map_destroy(&file->returns, free);
	plan_deinit(&file->places);
}

/* The binary may have been loaded anew. */
const struct pointers *pointers_in(struct task_reading *reading)
{
	struct tokio_file *file = reading->file;

	file->pointers.file = reading->binary->elf;
	return &file->pointers;
}

static u32 frame_with_key(struct task_reading *reading, const void *key, struct source_frame source)
{
	struct tokio_file *file = reading->file;
	struct catalog *catalog = reading->namer->catalog;
	u32 frame = map_get(&file->frames, (uintptr_t)key);

	if (frame)
		return frame;
	frame = catalog_add_frame(catalog,
				  (struct frame){.name = catalog_add_string(catalog, source.name),
						 .file = catalog_add_string(catalog, source.file),
						 .line = source.file ? source.line : 0});
	if (frame)
		map_put(&file->frames, (uintptr_t)key, frame);
	return frame;
}

u32 frame_for(struct task_reading *reading, const struct source_frame *source)
{
	return source ? frame_with_key(reading, source, *source) : 0;
}

u32 location_of_kind(struct task_reading *reading, const struct task_kind *kind)
{
	return frame_with_key(reading, kind,
			      (struct source_frame){kind->name, kind->file, kind->line});
}

/* A box is named for the future within it, and keeps the place where it was spawned. */
u32 location_of_task(struct task_reading *reading, u64 task, const struct task_kind *kind)
{
	struct tokio_file *file = reading->file;
	struct catalog *catalog = reading->namer->catalog;
	u64 vtable = kind->box_offset ? page_cache_word(reading->memory, task + kind->box_offset) -
						reading->bias
				      : 0;

	if (vtable && !plan_location(&file->places, vtable | OF_FUTURE) &&
	    file->places.locations.count < MAX_VTABLES)
		add_boxed_future_location(&file->places, reading->binary, vtable,
					  pointer_at(pointers_in(reading), vtable + FUTURE_POLL));

	u32 future =
		vtable ? frame_for(reading, plan_location(&file->places, vtable | OF_FUTURE)) : 0;
	u32 spawn = location_of_kind(reading, kind);
	struct frame frame = *catalog_frame(catalog, spawn);

	if (!future || !frame.line)
		return future ?: spawn;
	frame.name = catalog_frame(catalog, future)->name;
	return catalog_add_frame(catalog, frame);
}
