/* profbpf report --check: reads each file to its end, and says what is missing from it. */
#pragma once

#include "cli/inputs.h"

/* Returns the exit status. */
int check_files(const char *const *paths, size_t count);
