#pragma once

#include "base/error.h"

/*
 * A descriptor that can seek, or -1. "-" is standard input. A pipe is first copied to an unnamed
 * file in $TMPDIR.
 */
int input_file_open(const char *path, struct error *error);
