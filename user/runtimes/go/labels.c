/*
 * The labels of runtime/pprof. Offsets change with every few releases, so they are read from the
 * runtime's own code. Only the labels' layout goes by the version.
 */
#include "process/file_sources.h"
#include "runtimes/go/idioms.h"
#include "runtimes/go/pclntab.h"

#define FIRST_WITH_LIST 24
#define NEWEST_KNOWN 27

#define MAX_SETTER_SIZE 160

/* By the setter's one store into a structure of that size. */
static u32 find_labels_offset(const struct elf_file *file, struct address_range setter)
{
	auto_buffer struct buffer storage = {0};

	return go_labels_offset_in(elf_file_read(
		file, setter.start, min_u64(setter.end - setter.start, MAX_SETTER_SIZE), &storage));
}

static void find_in_runtime(struct file_sources *sources, const struct elf_file *file,
			    const struct function_table *go, struct address_range setter)
{
	u32 release = go_release(file), labels_offset = find_labels_offset(file, setter);
	struct address_range switcher = go_table_find(go, go_user_of_g);
	struct thread_local g;

	if (release > NEWEST_KNOWN)
		sources->label_refusal =
			xasprintf("Go 1.%u is newer than this profbpf knows", release);
	else if (!release)
		sources->label_refusal = xstrdup("it does not say which Go built it");
	else if (!labels_offset || !go->curg_offset ||
		 !thread_local_by_code(file, switcher.start, &g))
		sources->label_refusal =
			xasprintf("its runtime is unlike that of Go 1.%u", release);
	else
		vec_push(&sources->labels,
			 {g.location, g.model,
			  release >= FIRST_WITH_LIST ? LABELS_TASK_LIST : LABELS_TASK_MAP,
			  go->curg_offset, labels_offset});
}

void find_go_labels(struct file_sources *sources, const struct elf_file *file)
{
	struct function_table *go = go_table_create(file);
	struct address_range setter = {0};

	/* The linker drops it from a program that never sets any. */
	if (go)
		setter = go_table_find(go, "runtime/pprof.runtime_setProfLabel");
	if (setter.start < setter.end)
		find_in_runtime(sources, file, go, setter);
	go_table_destroy(go);
}
