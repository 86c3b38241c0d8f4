#include "process/thread_reader.h"

#include "model/feature.h"
#include "process/unwinder.h"

const struct thread_reader *const *thread_readers(void)
{
	static __thread const struct thread_reader *list[MAX_FEATURES + MAX_RUNTIMES + 1];
	size_t count = 0;

	for_each_feature(feature)
		if (feature->thread_reader)
			list[count++] = feature->thread_reader;
	for_each_unwinder(unwinder)
		if (unwinder->reader)
			list[count++] = unwinder->reader;
	return list;
}

void detections_init(struct detections *detections, const struct elf_file *file)
{
	bool has_layout = false;

	*detections = (struct detections){0};
	for_each_thread_reader(reader) {
		struct detection detection = {reader};

		if (file)
			reader->detect(&detection, file);
		has_layout |= detection.layout.size > 0;
		vec_push(&detections->list, detection);
	}
	for (size_t i = 0; file && has_layout && i < file->segments.count; i++)
		vec_push(&detections->segments, file->segments.items[i]);
}

void detections_deinit(struct detections *detections)
{
	vec_for_each(detection, &detections->list) {
		buffer_deinit(&detection->layout);
		buffer_deinit(&detection->summary);
		free(detection->refusal);
	}
	vec_deinit(&detections->list);
	vec_deinit(&detections->segments);
}
