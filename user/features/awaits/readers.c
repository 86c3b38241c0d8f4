#include "features/awaits/readers.h"

#include "base/text.h"
#include "model/runtime.h"

#define NO_READER 1
#define MAX_RECOGNIZED 65536
/* Until a child runs its own program, it seems to have its parent's tasks. */
#define TIME_TO_EXEC (50 * NS_PER_MS)

static struct live_labels *labels_for(const struct task_reading *reading)
{
	const struct task_readers *readers =
		container_of(reading, struct open_reader, reading)->readers;

	return pipeline_state_of(readers->base.pipeline, &labels_feature);
}

u32 add_task_labels(struct task_reading *reading, const struct label_text *labels, size_t count)
{
	return add_program_labels(labels_for(reading), labels, count);
}

u32 decode_task_labels(struct task_reading *reading, struct label_record *record)
{
	struct live_labels *labels = labels_for(reading);

	record->as_of = UINT64_MAX;
	return decode_labels(labels,
			     map_get_pointer(&labels->base.pipeline->tasks.processes, reading->pid),
			     NULL, record);
}

bool is_read_runtime(const char *name)
{
	for_each_runtime(runtime) {
		const struct task_reader *reader = hooks_for(runtime, &awaits_feature);

		if (reader && starts_with(name, reader->name))
			return true;
	}
	return false;
}

static const struct task_reader *find_reader(const struct mapped_file *source, u64 limit)
{
	struct read_budget budget = {source->is_trusted || !limit ? UINT64_MAX : limit, UINT64_MAX};
	struct elf_file *file = elf_file_create(mapped_file_open(source), &budget);
	const struct task_reader *found = NULL;

	for_each_runtime(runtime) {
		const struct task_reader *reader = hooks_for(runtime, &awaits_feature);

		if (!found && reader && file && file->is_native && reader->recognizes(file))
			found = reader;
	}
	elf_file_destroy(file);
	return found;
}

static const struct task_reader *reader_of(struct task_readers *readers,
					   const struct binary *binary)
{
	u64 known = map_get(&readers->recognized, binary->source->key);

	if (!known) {
		if (readers->recognized.count == MAX_RECOGNIZED)
			map_deinit(&readers->recognized);
		known = (uintptr_t)find_reader(binary->source, binary->set->limits.bytes)
				?: NO_READER;
		map_put(&readers->recognized, binary->source->key, known);
	}
	return known == NO_READER ? NULL
				  : map_get_pointer(&readers->recognized, binary->source->key);
}

static struct task_file *hold_file(struct task_readers *readers, const struct task_reader *reader,
				   struct binary *binary)
{
	struct task_file *file =
		map_get_or_new(&readers->files, binary->source->key, struct task_file);
	struct error error = {""};

	if (file->holders++)
		return file;
	*file = (struct task_file){reader, binary->source->key, 1,
				   .state = xcalloc(1, reader->file_size ?: 1)};
	file->is_refused = !reader->open(file->state, binary, &error);
	if (*error.message)
		file->note =
			xasprintf("%s: %s", path_basename(binary->source->path), error.message);
	return file;
}

static void close_reader(struct open_reader *open)
{
	struct task_file *file = open->file;

	if (file->reader->deinit_process)
		file->reader->deinit_process(open->reading.process);
	free(open->reading.process);
	map_deinit(&open->running_stacks);
	if (--file->holders)
		return;
	if (file->reader->deinit_file)
		file->reader->deinit_file(file->state);
	map_remove(&open->readers->files, file->key);
	free(file->state);
	free(file->note);
	free(file);
}

void read_process_deinit(void *state)
{
	struct read_process *process = state;

	vec_for_each(open, &process->open)
		close_reader(open);
	vec_deinit(&process->open);
	if (process->memory)
		page_cache_deinit(process->memory);
	free(process->memory);
	map_deinit(&process->awaiters);
	*process = (struct read_process){0};
}

/* Through any of its threads, as the first may have ended. */
static struct page_cache *open_memory(u32 pid)
{
	struct page_cache *memory = NEW(struct page_cache);
	auto_vec struct id_list tids = {0};

	page_cache_init(memory, pid);
	if (target_memory_is_gone(&memory->memory) && procfs_threads(pid, &tids) && tids.count) {
		page_cache_deinit(memory);
		page_cache_init(memory, *vec_last(&tids));
	}
	return memory;
}

static void open_reader(struct task_readers *readers, struct read_process *process, u32 pid,
			const struct mapping *mapping)
{
	struct pipeline *pipeline = readers->base.pipeline;
	const struct task_reader *reader = reader_of(readers, mapping->binary);
	u64 address;

	if (!reader ||
	    vec_find(open, &process->open, open->file->key == mapping->binary->source->key) ||
	    !mapping_file_address(mapping, mapping->start, &address))
		return;

	struct task_file *file = hold_file(readers, reader, mapping->binary);

	process->memory = process->memory ?: open_memory(pid);
	vec_push(&process->open,
		 {{pid, process->memory, &pipeline->namer, .bias = mapping->start - address,
		   .file = file->state, .process = xcalloc(1, reader->process_size ?: 1)},
		  readers,
		  file,
		  mapping->start});
	if (file->is_refused)
		pipeline_report_unseen(pipeline, LOSS_UNKNOWN_TASKS, pid, file->note ?: "");
	else if (file->note)
		namer_note(&pipeline->namer, xstrdup(file->note));
}

/* Returns false if its file is no longer mapped. */
static bool refresh(struct open_reader *open, const struct address_space *space)
{
	const struct mapping *mapping = address_space_find(space, open->mapped_at);

	if (!mapping || !mapping->binary || mapping->binary->source->key != open->file->key) {
		close_reader(open);
		return false;
	}
	binary_load(mapping->binary);
	open->reading.space = space;
	open->reading.binary = mapping->binary;
	if (mapping->binary->elf)
		return true;
	close_reader(open);
	return false;
}

struct read_process *open_process(struct task_readers *readers, u32 pid)
{
	struct pipeline *pipeline = readers->base.pipeline;
	struct live_process *live = map_get_pointer(&pipeline->tasks.processes, pid);

	if (!live || live->task.has_exited)
		return NULL;

	struct read_process *process = read_process_in(readers, live);
	u64 mappings = live->space.mappings.count + live->space.replacement_count;

	if (!live->exec_at && live->first_seen > pipeline->run->start_monotonic &&
	    pipeline_reached(pipeline) < live->first_seen + TIME_TO_EXEC)
		return NULL;
	if (process->exec_at != live->exec_at)
		read_process_deinit(process);
	process->exec_at = live->exec_at;
	if (process->mappings != mappings)
		vec_for_each(mapping, &live->space.mappings)
			if (mapping->binary && !mapping->binary->source->is_vdso)
				open_reader(readers, process, pid, mapping);
	process->mappings = mappings;
	vec_keep_if(open, &process->open, refresh(open, &live->space));
	return process;
}

void task_readers_deinit(struct task_readers *readers)
{
	/* Before the core does, as that comes after this state is gone. */
	map_for_each_pointer(struct live_process, live, &readers->base.pipeline->tasks.processes)
		read_process_deinit(read_process_in(readers, live));
	map_deinit(&readers->recognized);
	map_deinit(&readers->files);
}

void task_readers_renew(struct task_readers *readers)
{
	struct pipeline *pipeline = readers->base.pipeline;

	map_for_each_pointer(struct live_process, live, &pipeline->tasks.processes) {
		struct read_process *process = read_process_in(readers, live);

		map_deinit(&process->awaiters);
		vec_for_each(open, &process->open) {
			map_deinit(&open->running_stacks);
			if (open->file->reader->forget_ids)
				open->file->reader->forget_ids(&open->reading);
		}
	}
}
