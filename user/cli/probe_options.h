/* The options that say what to probe. */
#pragma once

#include "cli/cli.h"
#include "planner/plan.h"

/* Its input is a zeroed struct probe_request. */
extern const struct argp probe_argp;

void probe_request_deinit(struct probe_request *request);
