/*
 * Allocation that never returns NULL, and cleanup at the end of a scope.
 *
 * Every size that comes from outside is checked against a stated limit before it gets here, so
 * running out of memory is not an input error, and one handler deals with it.
 */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/common.h"

/* It must not return. Without one, the program aborts. */
extern void (*out_of_memory_handler)(void);
/* For what a library allocated. */
void *must_exist(void *allocation) __attribute__((returns_nonnull));

void *xmalloc(size_t size) __attribute__((returns_nonnull));
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
/* The size is a multiple of the alignment. */
void *xaligned_alloc(size_t alignment, size_t size) __attribute__((returns_nonnull));
void *xreallocarray(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xstrndup(const char *text, size_t limit) __attribute__((returns_nonnull));
char *xstrdup_or_null(const char *text);
char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));

#define NEW(type) ((type *)xcalloc(1, sizeof(type)))

void cleanup_memory(void *pointer_to_pointer);
void cleanup_fd(const int *fd);
void cleanup_stream(FILE **stream);

#define auto_free __attribute__((cleanup(cleanup_memory)))
#define auto_close __attribute__((cleanup(cleanup_fd)))
#define auto_fclose __attribute__((cleanup(cleanup_stream)))
/* For a local `struct tag` that has a tag_deinit(). Zero or initialize it before any return. */
#define SCOPED(tag) __attribute__((cleanup(tag##_deinit))) struct tag

/* Takes a descriptor away from its auto_close variable. */
static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}
