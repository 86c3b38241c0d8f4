/* The sections of the summary that say whose the time was: by process, container and label. */
#pragma once

#include "analysis/summary.h"

extern const struct column process_columns[], container_columns[], group_columns[];

void fill_processes(const struct summary *summary, struct table *table);
void fill_containers(const struct summary *summary, struct table *table);
void fill_groups(const struct summary *summary, struct table *table);

bool has_containers(const struct summary *summary);
