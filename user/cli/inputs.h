/* Reading the files that a command was given. */
#pragma once

#include "cli/cli.h"
#include "os/permissions.h"
#include "pipeline/replay.h"

/* Those who may read all of these files, and all recordings in the directories among them. */
struct audience audience_of_inputs(const char *const *paths, size_t count);

/* replay(), with a bar on a terminal if it takes long. It says so if nothing was selected. */
bool load_request(struct replay_request request, struct stream *stream, struct error *error);
