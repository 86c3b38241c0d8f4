/* Reads where one of asyncio's tasks is parked, with the code that BPF runs at a pause. */
#include "runtimes/python/tasks.h"

#include "base/text.h"
#include "features/labels/labels.h"
#include "os/clock.h"
#include "runtimes/python/chains.h"

#define MAX_LOCATIONS 65536
#define MAX_TYPE_NAME 255
#define TASK_TRACEBACK 72

#define READING_FUNCTION static
#define barrier_var(variable) (void)0
#define python_memory(reader) (build_of(reader)->described)

static bool read_target(const void *reader, void *to, __u32 size, __u64 address);
static struct python_build *build_of(const void *reader);

#include "abi/python/awaiting.h"

struct task_walk {
	struct python_await_reader reader; /* first, as that code hands it back to us */
	struct task_reading *reading;
	struct remote remote;
	size_t count;
	u64 words[1 + MAX_CHAIN_DEPTH * PYTHON_LEVEL_WORDS];
};

static struct python_build *build_of(const void *reader)
{
	return ((const struct task_walk *)reader)->reading->file;
}

static bool read_target(const void *reader, void *to, __u32 size, __u64 address)
{
	return page_cache_read(((const struct task_walk *)reader)->reading->memory, to, size,
			       address);
}

static int send_python_code(struct python_code_reader *reader, const struct record_header *event,
			    __u64 line_table_size)
{
	size_t room = min_u64(line_table_size, MAX_PYTHON_LINE_TABLE);
	auto_free struct python_code_record *record = xcalloc(1, sizeof(*record) + room);

	fill_python_code(reader, event, record, room, room);
	python_codes_add(&build_of(reader)->codes, record, event->time);
	return true;
}

static struct python_file interpreter_of(const struct task_reading *reading)
{
	return (struct python_file){reading->binary->elf, reading->bias};
}

static u32 add_location(struct catalog *catalog, const char *name, const char *file, u32 line)
{
	return catalog_add_frame(catalog, (struct frame){.name = catalog_add_string(catalog, name),
							 .file = catalog_add_string(catalog, file),
							 .line = file ? line : 0});
}

/* Of the reader's code. */
static u32 location_of_code(struct task_walk *walk)
{
	const struct python_code_reader *codes = &walk->reader.codes;
	struct map *locations = &build_of(walk)->locations;
	u32 location = map_get(locations, codes->code_id);

	if (location)
		return location;

	auto_free char *name =
		remote_text(&walk->remote, python_word(codes->code, codes->source.name));
	auto_free char *file =
		remote_text(&walk->remote, python_word(codes->code, codes->source.file));

	if (!name || !file)
		return 0;
	if (locations->count >= MAX_LOCATIONS)
		map_deinit(locations);
	location = add_location(walk->reading->namer->catalog, name, file,
				python_int(codes->code, codes->source.first_line));
	map_put(locations, codes->code_id, location);
	return location;
}

/* For any other object that acts as a coroutine. The name may be only in the interpreter's file. */
static u32 location_of_type(struct task_walk *walk, u64 object)
{
	struct python_file interpreter = interpreter_of(walk->reading);
	u64 address = remote_word(&walk->remote, remote_type(&walk->remote, object) + TYPE_NAME_AT);
	auto_buffer struct buffer storage = {0};
	char name[MAX_TYPE_NAME + 1] = "";

	if (copy_python_string(&walk->reader.codes, (u8 *)name, MAX_TYPE_NAME, address) &&
	    interpreter.file) {
		struct bytes text = elf_file_read(interpreter.file, address - interpreter.bias,
						  MAX_TYPE_NAME, &storage);

		if (text.size)
			memcpy(name, text.data, text.size);
	}

	auto_free char *bracketed = xasprintf("[%s]", *name ? name : "unknown");

	return add_location(walk->reading->namer->catalog, bracketed, NULL, 0);
}

/* Leaves the levels in the walk's words, and returns the last step that gave or lacked one. */
static enum python_step follow_awaits(struct task_walk *walk, u64 coroutine, u32 *location)
{
	struct python_await_reader *reader = &walk->reader;
	enum python_step last = PYTHON_NO_LEVEL;

	reader->next = coroutine;
	for (int i = 0; i < MAX_CHAIN_DEPTH - 1 && reader->next; i++) {
		u64 object = reader->next;
		enum python_step step = step_python_chain(reader);

		if (step == PYTHON_UNREAD_LEVEL || (step == PYTHON_RUNNING_LEVEL && last))
			return PYTHON_UNREAD_LEVEL;
		if (!i)
			*location = step ? location_of_code(walk) : location_of_type(walk, object);
		if (!step)
			continue;
		walk->words[walk->count++] = reader->frame;
		walk->words[walk->count++] = object;
		last = step;
	}
	return last;
}

/* A future in Python has a state and a class as well. */
static u64 classify_waiter(struct task_walk *walk)
{
	u64 word = classify_python_waiter(&walk->reader);

	if (word != PYTHON_WAITS_ON_OTHER)
		return word;

	struct future waiter = read_future(&walk->remote, walk->reader.waiter);

	if (!waiter.is_pending)
		return remote_attribute(&walk->remote, waiter.address, "_state") ? PYTHON_IS_READY
										 : word;
	return waiter.is_task ? PYTHON_WAITS_ON_TASK
			      : classify_python_callback(&walk->reader,
							 callback_at(&walk->remote, &waiter, 0));
}

static struct waiting_frame find_waiting_frame(struct task_walk *walk,
					       const struct python_chain *chain)
{
	const struct catalog *catalog = walk->reading->namer->catalog;
	const struct python_source *source = &walk->reader.codes.source;

	for (size_t i = chain->count; i--;) {
		const struct frame *frame = catalog_frame(catalog, chain->levels[i].frame);
		const char *name = frame_name(catalog, frame);
		u64 address = chain->levels[i].instance + walk->reader.layout.frame;

		if (!strcmp(name, "Future.__await__"))
			continue;
		if (!frame->line || !python_package_of(catalog, frame))
			break;
		return (struct waiting_frame){
			name, remote_word(&walk->remote, address + source->code) & ~PYTHON_TAG_BITS,
			address + source->frame_size};
	}
	return (struct waiting_frame){""};
}

/* asyncio's own names say nothing: Task-1 and so on, or in 3.13 "None" from a factory. */
static u32 labels_of(struct task_walk *walk, const struct future *task)
{
	struct remote *remote = &walk->remote;
	auto_free char *name = remote_text(
		remote, task->is_in_c
				? remote_word(remote, task->address + TASK_NAME(remote->layout))
				: remote_attribute(remote, task->address, "_name"));
	const char *number = name && starts_with(name, "Task-") ? name + strlen("Task-") : NULL;

	if (!name || !strcmp(name, "None") || (number && !number[strspn(number, "0123456789")]))
		return 0;
	return add_task_labels(walk->reading,
			       &(struct label_text){bytes_of("task", strlen("task")),
						    bytes_of(name, strlen(name))},
			       1);
}

static u32 name_summary(struct task_walk *walk, u64 summary)
{
	struct remote *remote = &walk->remote;
	auto_free char *name = remote_text(remote, remote_attribute(remote, summary, "name"));
	auto_free char *file = remote_text(remote, remote_attribute(remote, summary, "filename"));
	u32 line = remote_integer(remote, remote_attribute(remote, summary, "lineno"));

	return name ? add_python_source(walk->reading->namer, name, file, line) : 0;
}

/* Only in its debug mode does asyncio keep the stack at a task's making. */
static u32 spawner_of(struct task_walk *walk, const struct future *task)
{
	struct remote *remote = &walk->remote;
	const struct catalog *catalog = walk->reading->namer->catalog;
	struct remote_array stack = remote_array(
		remote, task->is_in_c
				? remote_word(remote, task->address + TASK_TRACEBACK)
				: remote_attribute(remote, task->address, "_source_traceback"));
	u32 frames[MAX_PYTHON_CALLERS];
	size_t count = 0;

	while (count < min_u64(stack.count, MAX_PYTHON_CALLERS)) {
		u32 frame =
			name_summary(walk, remote_array_at(remote, stack, stack.count - 1 - count));

		frames[count++] = frame;
		if (!python_package_of(catalog, catalog_frame(catalog, frame)))
			break;
	}
	return choose_python_spawner(catalog, frames, count);
}

static bool describe_wait(struct task_walk *walk, const struct future *task, bool is_new,
			  struct task_view *view)
{
	struct python_build *build = build_of(walk);
	struct python_naming naming = {&build->codes, walk->reading->namer,
				       interpreter_of(walk->reading), build->source.minor,
				       &build->reasons};
	bool is_cut = walk->reader.next;
	struct python_chain chain;

	walk->words[0] = is_new ? PYTHON_IS_NEW : classify_waiter(walk);
	if (!name_python_chain(&naming, bytes_of(walk->words, walk->count * sizeof(u64)), is_cut,
			       &chain))
		return false;
	view->chain = chain.stack ?: catalog_add_stack(naming.namer->catalog, 0, view->location);
	view->reason = chain.reason;
	if (starts_with(catalog_string(naming.namer->catalog, chain.reason), "task"))
		view->awaits_tasks = awaits_tasks(walk->reading, &walk->remote, task,
						  find_waiting_frame(walk, &chain));
	return true;
}

static enum task_state describe_task(struct task_walk *walk, const struct future *task,
				     struct task_view *view)
{
	enum python_step last = follow_awaits(walk, task->coroutine, &view->location);

	if (last == PYTHON_UNREAD_LEVEL || !view->location ||
	    (last != PYTHON_RUNNING_LEVEL &&
	     !describe_wait(walk, task, last == PYTHON_NEW_LEVEL, view)))
		return TASK_UNREAD;
	view->labels = labels_of(walk, task);
	view->spawner = spawner_of(walk, task);
	view->awaiter = find_awaiter(walk->reading, &walk->remote, task);
	return walk->remote.failed	      ? TASK_UNREAD
	       : last == PYTHON_RUNNING_LEVEL ? TASK_RUNNING
					      : TASK_PARKED;
}

static void read_task(struct task_reading *reading, u64 id, struct task_view *view)
{
	struct python_build *build = reading->file;
	const struct python_process *process = reading->process;
	struct task_walk walk;

	walk.reading = reading;
	walk.remote = remote_of(reading, READS_FOR_TASK);

	struct future task = read_future(&walk.remote, id);

	if (!task.is_task || !task.is_pending || !task.coroutine) {
		/* What has taken a task's place is none of ours. A task of another class is. */
		bool is_gone = map_get(&process->ranks, id) ||
			       (!walk.remote.failed && (task.is_task || task.is_in_c ||
							!page_cache_word(reading->memory, id)));

		view->state = is_gone ? TASK_ABSENT : TASK_UNREAD;
		return;
	}
	build->described = build->described ?: NEW(struct python_memory);
	walk.reader = (struct python_await_reader){{build->source, process->owner},
						   {process->listed_at},
						   *build->layout,
						   .waiter = task.waiter};
	walk.count = 1;
	view->state = describe_task(&walk, &task, view);
	if (view->state == TASK_UNREAD)
		*view = (struct task_view){0};
}

static void list_tasks(struct task_reading *reading, size_t wanted, struct task_list *list)
{
	struct python_process *process = reading->process;

	process->listed_at = monotonic_now();
	process->owner = process->owner ?: mix(process->listed_at, reading->pid);
	list_python_tasks(reading, wanted, list);
	if (!list->unread)
		return;
	/* A thread may have ended, or a table moved, just as it was read. */
	vec_deinit(&list->ids);
	*list = (struct task_list){.scale = 1};
	page_cache_forget(reading->memory);
	list_python_tasks(reading, wanted, list);
}

static bool is_interpreter(const struct elf_file *file)
{
	return defined_address(file, "PyEval_EvalCode");
}

static bool open_interpreter(void *state, struct binary *binary, struct error *error)
{
	const struct elf_file *file = binary->elf;
	struct python_build *build = state;
	auto_free char *refusal = find_python(file, &build->source);
	u32 minor = build->source.minor;

	if (refusal)
		return error_set(error, "its asyncio tasks are not read, as %s", refusal);
	build->layout = python_layout_of(minor);
	if (!build->layout || build->source.strings.header_extra)
		return error_set(
			error,
			"its asyncio tasks are not read, as it is Python 3.%u%s, and this profbpf "
			"knows those of 3.%u to 3.%u, with the GIL",
			minor, build->layout ? " without the GIL" : "", OLDEST_ASYNC_PYTHON,
			NEWEST_ASYNC_PYTHON);
	build->modules = python_modules_offset(file, minor);
	build->none = defined_address(file, "_Py_NoneStruct");
	build->function_type = defined_address(file, "PyFunction_Type");
	build->method_type = defined_address(file, "PyMethod_Type");
	build->builtin_type = defined_address(file, "PyCFunction_Type");
	return true;
}

static u32 running_stack(struct task_reading *reading, u32 stack)
{
	return python_task_stack(reading->namer, stack);
}

static void forget_ids(struct task_reading *reading)
{
	struct python_build *build = reading->file;

	python_codes_restart(&build->codes);
	map_deinit(&build->locations);
	map_deinit(&build->reasons);
}

static void deinit_file(void *state)
{
	struct python_build *build = state;

	free(build->described);
	python_codes_deinit(&build->codes);
	map_deinit(&build->locations);
	map_deinit(&build->reasons);
}

static void deinit_process(void *state)
{
	struct python_process *process = state;

	map_deinit(&process->hints);
	map_deinit(&process->without_asyncio);
	vec_deinit(&process->places);
	map_deinit(&process->ranks);
}

const struct task_reader asyncio_tasks = {
	.name = "asyncio",
	.file_size = sizeof(struct python_build),
	.process_size = sizeof(struct python_process),
	.recognizes = is_interpreter,
	.open = open_interpreter,
	.list = list_tasks,
	.read = read_task,
	.running_stack = running_stack,
	.name_threads = name_python_threads,
	.forget_ids = forget_ids,
	.deinit_file = deinit_file,
	.deinit_process = deinit_process,
};
