/*
 * A failure travels up as one sentence, which names the object, the cause and, where there is
 * one, the remedy. A function that can fail takes a `struct error *` and returns false or NULL.
 */
#pragma once

#include "base/common.h"

struct error {
	char message[1024];
};

/* As strerror(), with the remedy where it is the same whatever failed. */
const char *describe_errno(int code);

/* These return false, so that a caller can `return error_set(...)`. `error` may be NULL. */
bool error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
/* Appends ": " and the text of errno, which it preserves. */
bool error_errno(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
/* Puts the text and ": " before the message that is already there. */
bool error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
