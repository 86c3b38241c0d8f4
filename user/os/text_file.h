/* A small file that a person has written, in whichever editor. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define MAX_TEXT_FILE_SIZE MIB

/* Its text in UTF-8, with no byte order mark, and with \n for each line's end. NULL on failure. */
char *read_text_file(const char *path, struct buffer *storage, struct error *error);
