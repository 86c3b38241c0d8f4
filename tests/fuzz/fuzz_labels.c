/*
 * A thread's memory as the place of its labels, in each format, and OpenTelemetry's process
 * context.
 */
#include "features/labels/labels.h"
#include "fuzz_target.h"

static struct bytes memory;

static bool read_target(const void *reader, void *to, __u32 size, __u64 address)
{
	struct bytes found = bytes_slice(memory, address, size);

	if (!found.failed && size)
		memcpy(to, found.data, size);
	return !found.failed;
}

#define READING_FUNCTION static
#define barrier_var(variable) (void)0
#include "abi/labels/reading.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	auto_free struct label_reader *reader = NEW(struct label_reader);
	struct catalog catalog;
	static const struct selection everything;
	struct live_labels labels = {.selection = &everything, .limits.catalog = &catalog};
	struct live_process process = {0};
	struct label_keys keys = {0};

	memory = bytes_of(data, size);
	catalog_init(&catalog);
	for_each_label_hooks(hooks)
		if (hooks->parse_keys)
			hooks->parse_keys(&keys, memory);
	tell_reach(keys.names.count, "keys");
	/* One format at a time, as a set that has been read in one is passed over in the others. */
	for (enum label_format format = LABELS_TASK_MAP; format <= LABELS_OTEL; format++) {
		/* The thread pointer is 16, so the second word is its variable. */
		struct thread_sources sources = {.count = 2,
						 .list = {{-8, TLS_FIXED, format, 8, 16},
							  {16, TLS_DESCRIPTOR, format, 8, 16}}};

		if (read_labels(reader, &sources, 16, 0))
			decode_labels(&labels, &process, &keys, &reader->record);
		tell_reach(reader->record.used, format == LABELS_OTEL ? "context" : "labels");
	}
	vec_free_all(&keys.names);
	live_labels_deinit(&labels);
	catalog_deinit(&catalog);
	return 0;
}
