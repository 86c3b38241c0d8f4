/*
 * The readers of tasks, on the stopped process FUZZ_PID. An input says which of the words that they
 * read are changed, and to what. That gives torn, cyclic and hostile structures amid real ones.
 */
#include "features/awaits/readers.h"
#include "fuzz_target.h"
#include "os/clock.h"
#include "pipeline/live_state.h"

#define MAX_EDITS 16

enum how { TO_VALUE, FLIP_BITS, TO_EARLIER_WORD, TO_EARLIER_ADDRESS, UNREADABLE, FLICKERS, HOWS };

struct edit {
	u32 read; /* its number among the reads */
	u8 word, how;
	u64 value;
	u64 address; /* 0 until that read has come */
};

struct seen_word {
	u64 address, value;
};

static struct edit edits[MAX_EDITS];
static size_t edit_count;
static VEC(struct seen_word) seen;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker gives these names
bool __real_page_cache_read(struct page_cache *cache, void *to, size_t size, u64 address);
bool __wrap_page_cache_read(struct page_cache *cache, void *to, size_t size, u64 address);

static void settle(struct edit *edit, u64 address, u64 old)
{
	const struct seen_word *earlier = &seen.items[edit->value % seen.count];

	edit->address = address;
	if (edit->how == FLIP_BITS)
		edit->value = old ^ (u16)edit->value;
	else if (edit->how == TO_EARLIER_WORD || edit->how == TO_EARLIER_ADDRESS)
		edit->value = edit->how == TO_EARLIER_WORD ? earlier->value : earlier->address;
}

bool __wrap_page_cache_read(struct page_cache *cache, void *to, size_t size, u64 address)
{
	bool is_read = __real_page_cache_read(cache, to, size, address);
	struct bytes bytes = bytes_of(to, size);

	vec_push(&seen, {address, bytes_uint_at(bytes, 0, min_u64(size, sizeof(u64)))});
	for (struct edit *edit = edits; is_read && size && edit < edits + edit_count; edit++) {
		size_t at = edit->word * sizeof(u64) % align_up(size, sizeof(u64));

		if (!edit->address && edit->read + 1 == seen.count)
			settle(edit, address + at,
			       bytes_uint_at(bytes, at, min_u64(size - at, sizeof(u64))));
		at = edit->address - address;
		if (at >= size || (edit->how == FLICKERS && seen.count % 2))
			continue;
		memcpy((u8 *)to + at, &edit->value, min_u64(size - at, sizeof(u64)));
		is_read = edit->how != UNREADABLE;
	}
	if (!is_read)
		memset(to, 0, size);
	return is_read;
}
// NOLINTEND(bugprone-reserved-identifier)

static struct live live;
static struct stream stream;
static struct file_registry files;
static u32 pid;

static void add_mapping(void *process, u32 tid, const struct code_mapping *mapping)
{
	const struct mapped_file *file = file_registry_find(&files, tid, mapping, unix_now());

	address_space_map(
		&((struct live_process *)process)->space,
		(struct mapping){mapping->start, mapping->end, mapping->offset,
				 file ? binary_set_get(&live.pipeline.tasks.binaries, file) : NULL},
		0);
}

/* As much of a pipeline as the readers use. */
static void set_up(void)
{
	static const struct selection everything;
	static const struct debug_search search;
	struct pipeline *pipeline = &live.pipeline;

	pid = strtoul(getenv("FUZZ_PID") ?: "0", NULL, 10);
	stream_init(&stream);
	live.stream = &stream;
	live.filter.selection = &everything;
	*pipeline = (struct pipeline){NULL, &everything, &stream.results.run,
				      &stream.results.catalog, .namer = {&stream.results.catalog}};
	pipeline->tasks.binaries.search = &search;
	pipeline->tasks.process_layout.size = sizeof(struct live_process);
	for_each_feature(feature) {
		struct decoder_state *state = xcalloc(1, feature->decoder->size);

		*state = (struct decoder_state){pipeline, feature->decoder,
						live_tasks_reserve(&pipeline->tasks.process_layout,
								   feature->decoder->process_size,
								   NULL)};
		live.states[feature_index(feature)] = state;
	}
	labels_feature.decoder->init(live.states[feature_index(&labels_feature)]);
	procfs_mappings(pid, CODE_MAPPINGS, add_mapping,
			live_process_of(&pipeline->tasks, &(struct record_header){.pid = pid}));
}

static void take_task(void *context, const struct found_task *task)
{
	struct catalog *catalog = live.pipeline.catalog;
	auto_vec struct id_list branches = {0};

	tell_reach(task->view.state == TASK_UNREAD, "unread");
	tell_reach(task->view.labels, "labels");
	tell_reach(task->awaited_by, "awaiters");
	list_branches(catalog, task->awaited_by, task->view.chain, &branches);
	vec_for_each(branch, &branches)
		tell_reach(*branch,
			   frame_name(catalog,
				      catalog_frame(catalog, wait_site_in(catalog, *branch))));
}

static void take_name(void *context, u32 tid, const char *name)
{
	tell_reach(true, name);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static size_t usual_reads;
	struct bytes in = bytes_of(data, size);

	if (!pid) {
		set_up();
		/* The second time, what the readers remember is in place. */
		for (int i = 0; i < 2; i++, usual_reads = seen.count) {
			seen.count = 0;
			visit_tasks(&live.pipeline, pid, ALL_TASKS, take_task, NULL);
			visit_thread_names(&live.pipeline, pid, take_name, NULL);
		}
	}
	/* Half of the inputs find them with nothing remembered. */
	bool starts_afresh = bytes_u8(&in) % 2;

	if (starts_afresh)
		task_readers_renew(pipeline_state_of(&live.pipeline, &awaits_feature));
	for (edit_count = 0; in.size && edit_count < MAX_EDITS;) {
		struct edit *edit = &edits[edit_count++];

		*edit = (struct edit){bytes_u32(&in) % (usual_reads + 1)};
		edit->word = bytes_u8(&in);
		edit->how = bytes_u8(&in) % HOWS;
		edit->value = bytes_u64(&in);
	}
	seen.count = 0;
	visit_tasks(&live.pipeline, pid, ALL_TASKS, take_task, NULL);
	visit_thread_names(&live.pipeline, pid, take_name, NULL);
	return 0;
}
