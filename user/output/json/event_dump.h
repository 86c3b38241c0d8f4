/* Events as JSON Lines, with every name written out. The first line describes the run. */
#pragma once

#include "analysis/results.h"
#include "model/sink.h"
#include "os/output_file.h"

/* Both must outlive the sink. */
struct sink *event_dump_create(struct output_file *file, const struct results *results);
