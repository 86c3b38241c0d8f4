#include "base/alloc.h"

#include <errno.h>
#include <string.h>

void (*out_of_memory_handler)(void);

void *must_exist(void *allocation)
{
	if (allocation)
		return allocation;
	if (out_of_memory_handler)
		out_of_memory_handler();
	abort();
}

void *xmalloc(size_t size)
{
	return must_exist(malloc(size ? size : 1));
}

void *xaligned_alloc(size_t alignment, size_t size)
{
	return must_exist(aligned_alloc(alignment, size));
}

void *xcalloc(size_t count, size_t size)
{
	return must_exist(calloc(count ? count : 1, size ? size : 1));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
	return must_exist(reallocarray(old, count ? count : 1, size ? size : 1));
}

char *xstrdup(const char *text)
{
	return must_exist(strdup(text));
}

char *xstrndup(const char *text, size_t limit)
{
	return must_exist(strndup(text, limit));
}

char *xstrdup_or_null(const char *text)
{
	return text ? xstrdup(text) : NULL;
}

char *xasprintf(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	va_end(args);
	return must_exist(text);
}

void cleanup_memory(void *pointer_to_pointer)
{
	free(*(void **)pointer_to_pointer);
}

/* Both keep errno, so that a function's caller can still read why it failed. */
void cleanup_fd(const int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	errno = saved;
}

void cleanup_stream(FILE **stream)
{
	int saved = errno;

	if (*stream)
		fclose(*stream);
	errno = saved;
}
