/* The sections of the summary that say whose the time was: by process, container and label. */
#pragma once

#include "analysis/summary.h"

extern const struct section task_sections[];
