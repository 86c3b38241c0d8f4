/* Files that the user names, for us to read. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* A seekable descriptor, or -1. "-" is standard input. A pipe is first copied into $TMPDIR. */
int input_file_open(const char *path, struct error *error);
/* One that a person has written, as UTF-8 with no byte order mark and with \n. NULL on failure. */
char *read_text_file(const char *path, struct buffer *storage, struct error *error);
