/* Reads tokio's tasks from memory. Symbols give their kinds, and DWARF their futures' layouts. */
#include "runtimes/tokio/reader.h"

#include "abi/future_walk.h"
#include "os/procfs.h"
#include "runtimes/tokio/pauses.h"

#define MAX_REFERENCES (1 << 24)
#define MAX_WALK_STEPS 8192
#define MAX_STATICS MIB
/* The stacks are scanned for new runtimes this often, or in this part of the time. */
#define MIN_SCAN_PAUSE (20 * NS_PER_MS)
#define SCAN_SHARE 200

struct future_source {
	struct task_reading *reading;
	struct found_future found[MAX_FOUND];
	struct chain_making making;
};

static void deinit_process(void *state)
{
	struct tokio_process *process = state;

	forget_listed_tasks(process);
	vec_deinit(&process->sets);
	vec_deinit(&process->slots);
}

bool read_header(struct task_reading *reading, u64 task, struct task_header *header)
{
	const struct tokio_file *file = reading->file;
	u64 words[HEADER_OWNER / sizeof(u64) + 1];

	if (task % CELL_ALIGNMENT || !page_cache_read(reading->memory, words, sizeof(words), task))
		return false;
	*header = (struct task_header){
		words[0], words[HEADER_OWNER / sizeof(u64)],
		map_get_pointer(&file->by_vtable,
				words[HEADER_VTABLE / sizeof(u64)] - reading->bias)};

	/* An allocator puts a pointer where the state of a freed one was. */
	u64 references = header->state / STATE_ONE_REFERENCE;

	return header->kind && references && references < MAX_REFERENCES;
}

static void future_load(struct future_source *source, u32 index, struct future_step *step)
{
	*step = ((struct tokio_file *)source->reading->file)->layouts.steps.items[index];
}

static int future_read(struct future_source *source, __u64 *word, u32 size, __u64 address)
{
	return page_cache_read(source->reading->memory, word, size, address);
}

static u32 future_step_of(struct future_source *source, __u64 vtable)
{
	struct task_reading *reading = source->reading;
	struct tokio_file *file = reading->file;
	u64 address = vtable - reading->bias, known = map_get(&file->dyn_steps, address);

	if (!known && file->dyn_steps.count < MAX_VTABLES) {
		known = 1 +
			layout_of_polled(&file->layouts, binary_dwarf(reading->binary),
					 pointer_at(pointers_in(reading), address + FUTURE_POLL),
					 pointer_at(pointers_in(reading), address + FUTURE_SIZE));
		map_put(&file->dyn_steps, address, known);
	}
	return known ? known - 1 : 0;
}

static int future_add(struct future_source *source, struct found_future found)
{
	if (source->making.count == MAX_FOUND)
		return false;
	source->found[source->making.count++] = found;
	return true;
}

static u32 name_await(void *reading, u32 step)
{
	const struct tokio_file *file = ((struct task_reading *)reading)->file;

	return frame_for(reading, map_get_pointer(&file->layouts.awaits, step));
}

/* The results are in the source's `making`. Returns false if the future cannot be read. */
static bool walk_future(struct task_reading *reading, u32 step, u64 future,
			struct future_source *source)
{
	struct tokio_file *file = reading->file;
	struct future_walk walk;
	size_t steps = 0;

	source->reading = reading;
	source->making = (struct chain_making){reading->namer->catalog, &file->chains, name_await,
					       reading, source->found};
	future_begin(&walk, step, future);
	while (steps < MAX_WALK_STEPS && future_advance(source, &walk))
		steps++;
	source->making.is_cut = walk.is_cut || steps == MAX_WALK_STEPS;
	if (!walk.is_torn)
		make_chain(&source->making);
	return !walk.is_torn;
}

void read_blocked_on_future(struct task_reading *reading, u32 step, u64 future,
			    struct task_view *view)
{
	struct future_source source;

	walk_future(reading, step, future, &source);
	view->chain = source.making.chain;
	view->reason = source.making.reason;
}

static bool walk_task(struct task_reading *reading, u64 task, struct readable_kind *kind,
		      struct future_source *source)
{
	struct tokio_file *file = reading->file;

	if (!kind->step)
		kind->step = 1 + (file->has_types ? layout_of_task(&file->layouts, reading->binary,
								   kind->kind->poll)
						  : 0);
	return walk_future(reading, kind->step - 1, task, source);
}

static bool read_live_header(struct task_reading *reading, u64 task, struct task_header *header)
{
	return read_header(reading, task, header) && !(header->state & STATE_COMPLETE) &&
	       is_in_a_list(reading, task, header);
}

/* The task that its end wakes, or 0. Which of a waker's two words is the pointer varies. */
static u64 joiner_of(struct task_reading *reading, u64 task, const struct task_header *header,
		     struct task_header *joiner)
{
	u64 waker[2] = {0};

	if (header->state & STATE_HAS_JOIN_WAKER)
		page_cache_read(reading->memory, waker, sizeof(waker),
				task + header->kind->trailer_offset + TRAILER_WAKER);
	for (size_t i = 0; i < ARRAY_SIZE(waker); i++)
		if (waker[i] && read_live_header(reading, waker[i], joiner))
			return waker[i];
	return 0;
}

/* A waker stays there after its task has turned to something else. */
static u64 awaiter_of(struct task_reading *reading, u64 task, const struct task_header *header)
{
	struct future_source source;
	struct task_header joiner;
	u64 awaiter = joiner_of(reading, task, header, &joiner), awaited;

	if (!awaiter || joiner.state & (STATE_RUNNING | STATE_NOTIFIED) ||
	    !walk_task(reading, awaiter, joiner.kind, &source))
		return 0;
	for (size_t i = 0; (awaited = next_awaited_task(&source.making, &i));)
		if (awaited == task)
			return awaiter;
	return 0;
}

static bool awaits_tasks(struct task_reading *reading, u64 task, const struct chain_making *making)
{
	struct task_header header, joiner;
	u64 awaited;

	for (size_t i = 0; (awaited = next_awaited_task(making, &i));)
		if (read_live_header(reading, awaited, &header) &&
		    joiner_of(reading, awaited, &header, &joiner) == task)
			return true;
	return false;
}

static const char *other_runtime_of(u64 id)
{
	return is_blocked_on(id) ? block_on_coroutines.name : NULL;
}

static void read_task(struct task_reading *reading, u64 task, struct task_view *view)
{
	struct catalog *catalog = reading->namer->catalog;
	struct future_source source;
	struct task_header header;

	if (is_blocked_on(task)) {
		read_blocked_on(reading, task, view);
		return;
	}
	if (!read_live_header(reading, task, &header)) {
		view->state = TASK_ABSENT;
		return;
	}
	if (!(header.state & STATE_RUNNING) && !walk_task(reading, task, header.kind, &source))
		return;
	view->state = header.state & STATE_RUNNING ? TASK_RUNNING : TASK_PARKED;
	view->location = location_of_task(reading, task, header.kind->kind);
	view->spawner = frame_for(reading, sole_spawner(header.kind->kind));
	view->awaiter = awaiter_of(reading, task, &header);
	if (view->state == TASK_RUNNING)
		return;
	view->chain = source.making.chain ?: chain_of_location(catalog, view->location);
	if (header.state & STATE_NOTIFIED) {
		view->reason = add_reason(catalog, AWAITS_TURN, NULL);
		return;
	}
	view->reason = source.making.reason;
	view->awaits_tasks = awaits_tasks(reading, task, &source.making);
}

static void scan_words(struct task_reading *reading, void *seen, u32 tid, u64 address,
		       const u64 *words, size_t count)
{
	find_task_sets(reading, seen, words, count);
	find_loop_slots(reading, tid, address, words, count);
}

/* A runtime that no thread drives may be only in a static. */
static void scan_statics(struct task_reading *reading, struct map *seen)
{
	static const char *const names[] = {".data", ".bss"};
	u64 words[CACHED_PAGE_SIZE / sizeof(u64)];

	vec_for_each(section, &reading->binary->elf->sections) {
		if (strcmp(section->name, names[0]) != 0 && strcmp(section->name, names[1]) != 0)
			continue;

		u64 start = (section->header.sh_addr + reading->bias) & -sizeof(words);

		for (u64 at = 0; at < min_u64(section->header.sh_size, MAX_STATICS) + sizeof(words);
		     at += sizeof(words))
			if (page_cache_read(reading->memory, words, sizeof(words), start + at))
				find_task_sets(reading, seen, words, ARRAY_SIZE(words));
	}
}

static void scan_process(struct task_reading *reading)
{
	struct tokio_process *process = reading->process;
	auto_vec struct id_list tids = {0};
	auto_map struct map seen = {0};
	u64 start = thread_cpu_time();

	process->has_scheduler = false;
	procfs_threads(reading->pid, &tids);
	vec_keep_if(slot, &process->slots, vec_contains(&tids, slot->tid));
	vec_for_each(tid, &tids)
		visit_stack(reading, *tid, scan_words, &seen);
	scan_statics(reading, &seen);

	/* A scan that meets new code takes longer than the next will. */
	u64 cost = thread_cpu_time() - start;

	process->next_scan =
		monotonic_now() +
		max_u64(MIN_SCAN_PAUSE, SCAN_SHARE * min_u64(cost, process->scan_cost));
	process->scan_cost = cost;
}

static void list_tasks(struct task_reading *reading, size_t wanted, struct task_list *list)
{
	struct tokio_process *process = reading->process;
	auto_vec address_list blocked_on = {0};

	if (monotonic_now() >= process->next_scan)
		scan_process(reading);
	list_blocked_on(reading, &blocked_on);
	list->unread = list_new_tasks(reading) +
		       (process->has_scheduler && !vec_find(set, &process->sets, set->shards));
	thin_out(reading, blocked_on.count + process->known.count, wanted, list);
	vec_for_each(id, &list->ids)
		*id = *id < blocked_on.count ? blocked_on.items[*id]
					     : process->known.items[*id - blocked_on.count];
}

const struct task_reader tokio_reader = {
	.name = "tokio",
	.file_size = sizeof(struct tokio_file),
	.process_size = sizeof(struct tokio_process),
	.recognizes = has_tokio,
	.open = open_tokio_file,
	.list = list_tasks,
	.read = read_task,
	.running_stack = running_task_stack,
	.other_runtime_of = other_runtime_of,
	.forget_ids = forget_tokio_ids,
	.deinit_file = deinit_tokio_file,
	.deinit_process = deinit_process,
};
