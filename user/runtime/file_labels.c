#include "runtime/file_labels.h"

void file_labels_init(struct file_labels *labels, const struct elf_file *file)
{
	*labels = (struct file_labels){0};
	find_go_labels(labels, file);
	find_native_labels(labels, file);
	vec_for_each(segment, &file->segments)
		if (labels->sources.count)
			vec_push(&labels->segments, *segment);
}

void file_labels_deinit(struct file_labels *labels)
{
	vec_deinit(&labels->sources);
	vec_deinit(&labels->segments);
	free(labels->refusal);
}
