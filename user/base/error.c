#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *describe_errno(int code)
{
	return code == EMFILE ? "Too many open files; raise ulimit -n" : strerror(code);
}

static void compose(struct error *error, const char *cause, const char *format, va_list args)
{
	vsnprintf(error->message, sizeof(error->message), format, args);
	if (cause) {
		size_t used = strlen(error->message);

		if (snprintf(error->message + used, sizeof(error->message) - used, ": %s", cause) <
		    0)
			error->message[used] = '\0';
	}
}

bool error_set(struct error *error, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	if (error)
		compose(error, NULL, format, args);
	va_end(args);
	return false;
}

bool error_errno(struct error *error, const char *format, ...)
{
	int code = errno;
	va_list args;

	va_start(args, format);
	if (error)
		compose(error, describe_errno(code), format, args);
	va_end(args);
	errno = code;
	return false;
}

bool error_prefix(struct error *error, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	if (error) {
		struct error cause = *error;

		compose(error, cause.message, format, args);
	}
	va_end(args);
	return false;
}
