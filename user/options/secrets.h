/* What is kept in files so that ps and logs do not show it. No error quotes it. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* The caller frees it. NULL on failure. */
char *read_token(const char *path, struct error *error);
/* Logs it if any user of the host can read the file. `path` may be NULL. */
void warn_if_exposed(const char *path);
/* Lines of "Name: value", which `headers` gets with a NUL after each. */
bool read_headers(const char *path, struct buffer *headers, struct error *error);
