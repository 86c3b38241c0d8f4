#include "collect/task_records.h"

#include "os/clock.h"

void append_mark(struct buffer *records, u16 kind, u64 time, u32 pid)
{
	struct record_header record = {time, .pid = pid, .tid = pid};

	append_record(records, &record, kind, sizeof(record));
}

void append_note(struct buffer *records, const char *format, ...)
{
	struct note_record record = {{monotonic_now()}};

	FORMAT_INTO(record.text, format);
	append_record(records, &record.header, RECORD_NOTE, sizeof(record));
}

void append_loss(struct buffer *records, enum loss_cause cause, u32 pid, const char *note)
{
	struct note_record record = {{monotonic_now(), .pid = pid, .tid = pid}, cause};

	snprintf(record.text, sizeof(record.text), "%s", note);
	append_record(records, &record.header, RECORD_LOSS, sizeof(record));
}

static int compare_times(const void *left, const void *right)
{
	const struct record_header *a = *(const struct record_header *const *)left;
	const struct record_header *b = *(const struct record_header *const *)right;

	return COMPARE(a->time, b->time) ?: COMPARE(a, b);
}

void list_task_records(const struct buffer *records, size_t first_record, record_list *list)
{
	list->count = 0;
	for (size_t at = first_record; at < records->size;) {
		const struct record_header *record = (const void *)(records->data + at);

		if (record->kind >= RECORD_FIRST_USER_KIND || record->kind == RECORD_JOINED ||
		    record->kind == RECORD_PROCESS_EXIT || record->kind == RECORD_NEW_CALLER)
			vec_push(list, record);
		at += record->size;
	}
	/* At an exec, a process often moves to another CPU, and so to another ring. */
	vec_sort(list, compare_times);
}
