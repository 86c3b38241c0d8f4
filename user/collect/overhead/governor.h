/*
 * Keeps probes within --max-overhead, and reports their cost. It detaches the hottest functions
 * where that is enough, and else detaches all probes between windows. The probes' thread uses it.
 */
#pragma once

#include "collect/probes/probed_processes.h"

struct governor;
struct probe_request;

/* Before the first probe is attached. Its records go to the notes of `processes`. */
struct governor *governor_create(struct programs *programs, const struct probe_request *request,
				 struct probed_processes *processes,
				 const u64 hit_costs[COST_KINDS], struct error *error);
void governor_destroy(struct governor *governor);

/* Attaches to the targets, and meanwhile detaches the functions that prove too hot. */
bool governor_attach(struct governor *governor, struct error *error);
/* Hits count from here on. */
void governor_start(struct governor *governor);
/* Attaches to new code, does what else is due, and returns when more will be. */
u64 governor_step(struct governor *governor);
void governor_finish(struct governor *governor);

enum probe_state {
	PROBES_ACTIVE,
	PROBES_IDLE,	  /* between the daemon's windows */
	PROBES_SUSPENDED, /* all are detached, as nobody will be there to watch them */
};

void governor_set_state(struct governor *governor, enum probe_state state);
/* For when the files' plans have been made anew. */
void governor_replace_probes(struct governor *governor);
