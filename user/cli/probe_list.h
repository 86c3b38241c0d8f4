/* --list: what would be probed, how each call's end would be seen, and whether that is cheap. */
#pragma once

#include "collect/probes/probed_files.h"

enum list_format { LIST_TABLE, LIST_JSON, LIST_CSV }; /* as --format numbers them */

void print_probe_list(FILE *out, const struct probed_files *files, enum list_format format);
