#include "daemon/push_cursor.h"

#include <fcntl.h>

#include "base/log.h"
#include "os/clock.h"

#define CURSOR_NAME "push-cursor"
#define NUMBERS (sizeof(struct push_cursor) / sizeof(u64))
#define NUMBER_SIZE 21 /* fixed, so that a full disk cannot keep the file from changing */
#define CURSOR_SIZE (NUMBERS * NUMBER_SIZE)

bool push_cursor_write(int file, const struct push_cursor *cursor)
{
	char text[CURSOR_SIZE + 1];
	u64 numbers[NUMBERS];

	memcpy(numbers, cursor, sizeof(numbers));
	for (size_t i = 0; i < NUMBERS; i++)
		sprintf(text + i * NUMBER_SIZE, "%020" PRIu64 "\n", numbers[i]);
	return pwrite(file, text, CURSOR_SIZE, 0) == CURSOR_SIZE;
}

bool push_cursor_read(int file, struct push_cursor *cursor)
{
	char text[CURSOR_SIZE + 1] = {0};
	u64 numbers[NUMBERS] = {0};
	/* Of a shorter one, only the time can be trusted. */
	size_t count = pread(file, text, CURSOR_SIZE, 0) == CURSOR_SIZE ? NUMBERS : 1;

	for (size_t i = 0; i < count; i++)
		numbers[i] = strtoull(text + i * NUMBER_SIZE, NULL, 10);
	memcpy(cursor, numbers, sizeof(numbers));
	if (!numbers[0])
		*cursor = (struct push_cursor){unix_now()};
	return numbers[0];
}

int push_cursor_open(const struct daemon_options *options, int directory, struct error *error)
{
	int file = openat(directory, CURSOR_NAME,
			  O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
	struct push_cursor cursor;

	if (file < 0)
		error_errno(error, "cannot write %s/" CURSOR_NAME, options->directory);
	else if (!push_cursor_read(file, &cursor) && !push_cursor_write(file, &cursor))
		log_notice("Warning: cannot write %s/" CURSOR_NAME ": %m", options->directory);
	return file;
}
