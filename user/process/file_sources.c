#include "process/file_sources.h"

void file_sources_init(struct file_sources *sources, const struct elf_file *file)
{
	*sources = (struct file_sources){0};
	find_go_labels(sources, file);
	find_native_labels(sources, file);
	find_python(sources, file);
	vec_for_each(segment, &file->segments)
		if (has_sources(sources))
			vec_push(&sources->segments, *segment);
}

void file_sources_deinit(struct file_sources *sources)
{
	vec_deinit(&sources->labels);
	vec_deinit(&sources->segments);
	free(sources->label_refusal);
	free(sources->python_refusal);
}
