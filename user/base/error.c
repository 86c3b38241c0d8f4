#include "base/error.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

const char *describe_errno(int code)
{
	return code == EMFILE ? "Too many open files; raise ulimit -n" : strerror(code);
}

bool error_set(struct error *error, const char *format, ...)
{
	if (error)
		FORMAT_INTO(error->message, format);
	return false;
}

bool error_errno(struct error *error, const char *format, ...)
{
	int code = errno;
	struct error prefix;

	FORMAT_INTO(prefix.message, format);
	error_set(error, "%s: %s", prefix.message, describe_errno(code));
	errno = code;
	return false;
}

bool error_prefix(struct error *error, const char *format, ...)
{
	struct error prefix, cause = error ? *error : (struct error){0};

	FORMAT_INTO(prefix.message, format);
	return error_set(error, "%s: %s", prefix.message, cause.message);
}
