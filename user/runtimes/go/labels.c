/*
 * The labels of runtime/pprof. Offsets change with every few releases, so they are read from the
 * runtime's own code. Only the labels' layout goes by the version.
 */
#include "features/labels/hooks.h"
#include "runtimes/go/idioms.h"
#include "runtimes/go/pclntab.h"
#include "runtimes/go/task_labels.h"

#define NEWEST_KNOWN 27
#define MAX_SETTER_SIZE 160

static void find(struct label_search *search)
{
	const struct elf_file *file = search->file;
	auto_free struct function_table *go = go_table_create(file);
	struct address_range setter = go ? go_table_find(go, "runtime/pprof.runtime_setProfLabel")
					 : (struct address_range){0};

	/* The linker drops it from a program that never sets any. */
	if (setter.start >= setter.end)
		return;

	auto_buffer struct buffer storage = {0};
	u64 size = min_u64(setter.end - setter.start, MAX_SETTER_SIZE);
	u32 labels_offset = go_labels_offset_in(elf_file_read(file, setter.start, size, &storage));
	u32 release = go_release(file);
	struct address_range switcher = go_table_find(go, go_user_of_g);
	enum label_format format =
		release >= FIRST_WITH_LABEL_LIST ? LABELS_TASK_LIST : LABELS_TASK_MAP;
	char **refusal = &search->detection->refusal;
	struct tls_access g;

	if (release > NEWEST_KNOWN)
		*refusal = xasprintf("Go 1.%u is newer than this profbpf knows", release);
	else if (!release)
		*refusal = xstrdup("it does not say which Go built it");
	else if (!labels_offset || !go->curg_offset ||
		 !thread_local_by_code(file, switcher.start, &g))
		*refusal = xasprintf("its runtime is unlike that of Go 1.%u", release);
	else
		add_label_source(search, (struct label_source){g.location, g.model, format,
							       go->curg_offset, labels_offset});
}

const struct label_hooks go_labels = {
	.writer = "runtime/pprof",
	.find = find,
	.gc_workers = (const char *const[]){"runtime.gcBgMarkWorker", "runtime.bgsweep",
					    "runtime.bgscavenge", "runtime.forcegchelper", NULL},
};
