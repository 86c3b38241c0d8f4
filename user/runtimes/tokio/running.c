/* Turns a thread's stack into that of the task which it runs, in the words of its await chain. */
#include "base/text.h"
#include "runtimes/tokio/block_on_code.h"
#include "runtimes/tokio/reader.h"

enum driver { NO_DRIVER, BLOCKING_POOL, SCHEDULER, BLOCK_ON, TASK };

struct running {
	struct task_reading *reading;
	struct catalog *catalog;
	u32 frames[MAX_STACK_DEPTH];
	size_t count;
	enum driver driver;
	size_t first; /* of the frames within the poll */
	const struct task_kind *kind;
	u64 loop; /* an address in block_on's */
};

/* 0 unless the frame is in the file. */
static u64 address_of(const struct running *running, size_t index)
{
	const struct catalog *catalog = running->catalog;
	const struct frame *frame = catalog_frame(catalog, running->frames[index]);
	const char *path = catalog_string(catalog, catalog_module(catalog, frame->module)->path);

	return strcmp(path, running->reading->binary->source->path) ? 0 : frame->address;
}

static const char *name_of(const struct running *running, size_t index)
{
	return frame_name(running->catalog,
			  catalog_frame(running->catalog, running->frames[index]));
}

static enum driver driver_named(const char *name, enum driver outer)
{
	static const char *const polls[] = {"tokio::runtime::task::raw::poll",
					    "tokio::runtime::task::harness::Harness::poll",
					    "tokio::runtime::task::harness::poll_future",
					    "tokio::runtime::task::core::Core::poll", NULL};
	static const char *const schedulers[] = {
		"tokio::runtime::scheduler::multi_thread::worker::run",
		"tokio::runtime::scheduler::multi_thread::worker::Context::run",
		"tokio::runtime::scheduler::multi_thread::worker::Context::park",
		"tokio::runtime::driver::Driver::park", NULL};
	auto_free char *path = drop_generics(xstrdup(name));
	enum role role = role_named(path);

	if (starts_with(path, "tokio::runtime::blocking::pool::Inner::run") ||
	    starts_with(path, "tokio::runtime::blocking::pool::Spawner::spawn_thread::") ||
	    starts_with(path, "tokio::runtime::blocking::task::BlockingTask"))
		return BLOCKING_POOL;
	if (starts_with_any(path, polls))
		return outer == BLOCKING_POOL || outer == NO_DRIVER ? NO_DRIVER : TASK;
	if (starts_with_any(path, schedulers) || role == PARKS_THREAD || role == PARKS_SCHEDULER ||
	    role == RUNS_TASK)
		return SCHEDULER;
	/* The schedulers use some of block_on's functions too. */
	return role == DRIVES || (role == MAY_POLL && outer == BLOCK_ON) ? BLOCK_ON : NO_DRIVER;
}

static void find_poll(struct running *running)
{
	const struct tokio_file *file = running->reading->file;

	for (size_t i = 0; i < running->count; i++) {
		u64 address = address_of(running, i);
		enum driver driver = address && strstr(name_of(running, i), "tokio::")
					     ? driver_named(name_of(running, i), running->driver)
					     : NO_DRIVER;

		if (!driver)
			continue;

		u64 function = function_around(running->reading->binary, address).start;
		const struct readable_kind *kind = map_get_pointer(&file->by_poll, function);

		if (kind || driver != running->driver)
			running->kind = kind ? kind->kind : NULL;
		running->loop = address;
		running->driver = driver;
		running->first = i + 1;
	}
}

/* Renames the frames that are the bodies of async functions, and marks them. */
static void name_async_frames(struct running *running, bool *is_async)
{
	struct tokio_file *file = running->reading->file;
	struct catalog *catalog = running->catalog;
	char *names[MAX_INLINE_DEPTH];
	size_t outer = min_u64(running->first, running->count - 1), count;

	while (outer && catalog_frame(catalog, running->frames[outer])->flags & FRAME_INLINED)
		outer--;
	for (; outer < running->count; outer += count ?: 1) {
		u64 address = address_of(running, outer);

		count = address && !(catalog_frame(catalog, running->frames[outer])->flags &
				     FRAME_INLINED)
				? rust_async_names_at(&file->layouts.scopes,
						      binary_dwarf(running->reading->binary),
						      address, names)
				: 0;
		for (size_t i = 0; i < count; i++) {
			auto_free char *name = names[i];
			size_t index = outer + i;

			if (!name || index >= running->count ||
			    address_of(running, index) != address)
				continue;

			struct frame body = *catalog_frame(catalog, running->frames[index]);

			running->frames[index] = catalog_add_frame(
				catalog, (struct frame){.name = catalog_add_string(catalog, name),
							.file = body.file,
							.line = body.line});
			is_async[index] = true;
		}
	}
}

/* What only leads from one async function to the next is not in a chain either. */
static bool is_plumbing(const struct running *running, size_t index)
{
	const struct frame *frame = catalog_frame(running->catalog, running->frames[index]);

	return is_library_source(catalog_string(running->catalog, frame->file)) ||
	       strstr(name_of(running, index), ">::poll");
}

static u32 stack_by_types(struct running *running)
{
	auto_free bool *is_async = xcalloc(running->count, sizeof(bool));
	size_t end = running->count;
	u32 stack = 0;

	name_async_frames(running, is_async);
	while (end > running->first && !is_async[end - 1])
		end--;
	for (size_t i = running->first; i < end; i++)
		if (is_async[i] || (stack && !is_plumbing(running, i)))
			stack = catalog_add_stack(running->catalog, stack, running->frames[i]);
	return stack ? catalog_add_frames(running->catalog, stack, running->frames + end,
					  running->count - end)
		     : 0;
}

/* Without types, a chain is only the task's location. */
static u32 stack_by_symbols(struct running *running)
{
	struct catalog *catalog = running->catalog;
	size_t first = running->first;
	u32 root = running->driver == BLOCK_ON ? location_of_loop(running->reading, running->loop)
		   : running->kind	       ? location_of_kind(running->reading, running->kind)
					       : 0;
	const char *name = first < running->count ? name_of(running, first) : "";
	size_t length = length_of_poll(name);

	/* A box is named for the future within it. */
	if (running->kind && running->kind->box_offset && length)
		root = catalog_add_frame(
			catalog, (struct frame){.name = catalog_add_text(catalog, name, length)});

	const char *root_name = frame_name(catalog, catalog_frame(catalog, root));

	first += length == strlen(root_name) && starts_with(name, root_name);
	return catalog_add_frames(catalog, chain_of_location(catalog, root),
				  running->frames + first, running->count - first);
}

u32 running_task_stack(struct task_reading *reading, u32 stack)
{
	auto_free struct running *running = NEW(struct running);
	const struct tokio_file *file = reading->file;

	running->reading = reading;
	running->catalog = reading->namer->catalog;
	running->count = catalog_stack_frames(running->catalog, stack, running->frames);
	find_poll(running);
	if (running->driver != BLOCK_ON && running->driver != TASK)
		return 0;
	if (!file->has_types)
		return stack_by_symbols(running);

	/* Around block_on's poll there is the scheduler's own work, which has no async function. */
	return stack_by_types(running) ?: running->driver == TASK ? stack_by_symbols(running) : 0;
}
