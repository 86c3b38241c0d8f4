/* --list: what would be probed, how each call's end would be seen, and whether that is cheap. */
#pragma once

#include "collect/probes/probed_files.h"

void print_probe_list(FILE *out, const struct probed_files *files, const char *format);
