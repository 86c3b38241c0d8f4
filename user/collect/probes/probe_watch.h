/*
 * Keeps the requested probes in the targets, as they fork, exec and load libraries, and accounts
 * for what they cost. Planning and attaching take a while, so a thread of its own does them.
 */
#pragma once

#include "collect/overhead/governor.h"
#include "collect/probes/child_holder.h"

struct probe_watch;

struct probe_watch *probe_watch_create(struct programs *programs,
				       const struct collector_options *options,
				       const struct probe_needs *needs, struct error *error);
/* Waits until the probes are detached. */
void probe_watch_destroy(struct probe_watch *watch);

/* Takes task records, in order of time. */
void probe_watch_take(struct probe_watch *watch, const record_list *records);
/* After the records that came before it. It is answered once the process has its probes. */
void probe_watch_take_hold(struct probe_watch *watch, struct hold hold);
/* Before the run: plans for what the records have reported. */
bool probe_watch_plan(struct probe_watch *watch, struct error *error);
/* What the user should be shown at once, or NULL. */
const char *probe_watch_warning(const struct probe_watch *watch);
/* The probes cost from here on, so start soon after. */
bool probe_watch_attach(struct probe_watch *watch, struct error *error);
bool probe_watch_start(struct probe_watch *watch, struct error *error);
/*
 * Appends its own records, of which those from after the run's `end` get that time. Call it often,
 * or BPF assumes that the reader has stopped.
 */
void probe_watch_drain(struct probe_watch *watch, u64 end, struct buffer *records);
/* Has the probes detached, or attached again, as soon as may be. These two accept NULL. */
void probe_watch_set_state(struct probe_watch *watch, enum probe_state state);
/* Until that has been done. */
void probe_watch_await_state(struct probe_watch *watch);
/* No hit counts after this. */
void probe_watch_stop_recording(struct probe_watch *watch);
/* Begins to detach the probes, and makes the last of its records. */
void probe_watch_stop(struct probe_watch *watch);
/* Once all hits are decoded too: fails if what was needed never matched. */
bool probe_watch_verdict(const struct probe_watch *watch, struct error *error);

struct site_store *probe_watch_store(const struct probe_watch *watch);
const struct probed_files *probe_watch_files(const struct probe_watch *watch);
