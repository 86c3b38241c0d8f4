/* --stream: a line for each traced event, as it ends. */
#pragma once

#include "analysis/results.h"
#include "model/sink.h"
#include "os/outlet.h"

enum stream_format { STREAM_TUPLES, STREAM_JSONL, STREAM_XML };

/* Takes over the outlet. When it finishes, it notes in the results what the reader missed. */
struct sink *event_stream_create(struct outlet *outlet, enum stream_format format,
				 struct results *results);
