/* What a profile lacks, in one line, for views that have no room for the summary's full account. */
#pragma once

#include "analysis/results.h"

/* Such as "12 events lost; the recording was cut short", or NULL. The caller frees it. */
char *describe_gaps(const struct results *results);
