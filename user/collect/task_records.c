#include "collect/task_records.h"

#include <stdarg.h>

#include "os/clock.h"

void append_note(struct buffer *records, const char *format, ...)
{
	struct note_record record = {{monotonic_now()}};
	va_list args;

	va_start(args, format);
	vsnprintf(record.text, sizeof(record.text), format, args);
	va_end(args);
	append_record(records, &record.header, RECORD_NOTE, sizeof(record));
}
