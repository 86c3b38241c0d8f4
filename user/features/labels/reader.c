/* Finds the variables that lead to labels, and passes them to BPF. */
#include "features/labels/labels.h"

#include "abi/waits.h"
#include "collect/task_records.h"
#include "os/clock.h"
#include "process/sleeper_reading.h"

#include "abi/labels/reading.h"

void add_label_source(struct label_search *search, struct label_source source)
{
	buffer_append(&search->detection->layout, &source, sizeof(source));
	buffer_format(&search->detection->summary, "labels, by %s\n", search->hooks->writer);
	search->detection->needs_process |= search->hooks->read_keys != NULL;
}

void add_label_symbol(struct label_search *search, const char *name, const GElf_Sym *symbol,
		      enum label_format format)
{
	struct tls_access variable;

	if (thread_local_by_symbol(search->file, name, symbol, &variable))
		add_label_source(search,
				 (struct label_source){variable.location, variable.model, format});
}

static void detect(struct detection *detection, const struct elf_file *file)
{
	struct label_search search = {file, detection};

	for_each_label_hooks(hooks) {
		search.hooks = hooks;
		hooks->find(&search);
	}
}

static void list_source(struct thread_sources *sources, struct label_source source)
{
	for (size_t i = 0; i < sources->count; i++)
		if (!memcmp(&sources->list[i], &source, sizeof(source)))
			return;
	/* So many come only from libraries that are loaded repeatedly. Keep the program's own. */
	if (sources->count == MAX_LABEL_SOURCES)
		memmove(sources->list + 1, sources->list + 2,
			(--sources->count - 1) * sizeof(source));
	sources->list[sources->count++] = source;
}

static void install(struct thread_sources *sources, struct bytes layout, u64 bias)
{
	for (struct label_source source; layout.size;) {
		memcpy(&source, bytes_take(&layout, sizeof(source)).data, sizeof(source));
		source.location += source.model == TLS_FIXED ? 0 : bias;
		list_source(sources, source);
	}
}

static bool read_process(u32 pid, struct buffer *records)
{
	for_each_label_hooks(hooks) {
		auto_buffer struct buffer message = {0};
		struct label_keys_record record = {{monotonic_now(), .pid = pid, .tid = pid},
						   hooks};

		if (!hooks->read_keys || !hooks->read_keys(pid, &message))
			continue;
		if (message.size && message.size <= sizeof(record.message)) {
			record.size = message.size;
			memcpy(record.message, message.data, message.size);
			append_record(records, &record.header, RECORD_LABEL_KEYS, sizeof(record));
		}
		return true;
	}
	return false;
}

static void read_sleeper(const struct sleeping_thread *thread)
{
	const struct sleeper_record *sleeper = thread->sleeper;
	struct label_reader reader = {.record = {thread->sample->header, FIRST_STACK}};

	sleeping = thread;

	size_t size = read_labels(&reader, thread->sources, sleeper->bounds.control_block,
				  sleeper->handover.cursor.user_task);

	if (size)
		append_record(thread->records, &reader.record.header, RECORD_WAIT_LABELS, size);
}

const struct thread_reader label_thread_reader = {
	.detect = detect,
	.install = install,
	.read_process = read_process,
	.read_sleeper = read_sleeper,
	.wording.what = "labels",
	.wording.delayed = "count as unlabelled",
	.wording.refused = {"the labels of ", " are not read"},
	.wording.refused_briefly = "its labels are not read",
	.wording.too_costly = "looking for them would take too much; raise --max-memory",
};
