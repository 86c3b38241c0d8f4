/* Lets what a daemon sampled in its windows stand for the rests between them too. */
#pragma once

#include "analysis/results.h"

/* Once, after the last event. Counts of samples, and so all shares, stay as they are. */
void scale_for_rests(struct results *results);
/* A sentence that says by how much, or NULL if there were no rests. The caller frees it. */
char *describe_rests(const struct run *run);
