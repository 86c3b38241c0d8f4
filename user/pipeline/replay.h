/*
 * Files as a stream of events: recordings, pprof profiles and folded stacks, recognized by their
 * content, merged in order of time, and narrowed to a selection.
 */
#pragma once

#include "import/import.h"
#include "pipeline/filter.h"

struct replay_request {
	const char *const *paths; /* "-" is standard input; a directory means its recordings */
	size_t path_count;
	const struct selection *selection;
	struct progress progress; /* may be zeroed */
	u64 *stray_bytes; /* if given, gets the count of bytes in recordings that are in no batch */
	bool is_side_of_diff; /* so the selection's memory is for the other side too */
};

/*
 * Fills the results of a stream that has had no events yet, and feeds its sinks; it does not finish
 * them. The run is set before the first event, with the start and the duration of the selection.
 * Damage is no failure: the results count it. An error names the file. Under a memory cap it trims
 * rare stacks, the same ones each time, and fails if that is not enough.
 */
bool replay(const struct replay_request *request, struct stream *stream, struct error *error);
