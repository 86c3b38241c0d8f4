/*
 * Keeps one recorder running with the current options, or none while paused. A change starts a
 * second beside it, and the first ends only once that is ready, so a bad change disturbs nothing.
 */
#pragma once

#include "daemon/exec_queue.h"
#include "daemon/recorder.h"
#include "daemon/services.h"
#include "os/command.h"

struct supervisor {
	struct options *current;
	struct command command;
	struct daemon_stats *stats;
	int directory;
	struct services services;
	struct exec_queue commands;
	struct named_processes named;

	struct child recorder, next, leaving; /* the last has only to detach its probes */
	struct options *candidate;	      /* what `next` runs, unless that is the current */
	bool is_reload;			      /* so the services go over to it too */
	bool is_next_ready, is_next_begun, is_recorder_ending, has_recorder_ended;
	bool has_started, is_paused, is_resuming, is_stopping, wants_successor;
	u64 kill_at, retry_at, backoff, started_at, retention_due, commands_end_at;

	struct error target;  /* in words */
	struct error failure; /* of the latest change, or empty */
	struct error warning; /* the same */
	int exit_status;
};

/* Takes over the options. Call supervisor_deinit() even if this fails. */
bool supervisor_init(struct supervisor *supervisor, struct options *options, struct error *error);
void supervisor_deinit(struct supervisor *supervisor);

/* Does what is due. Returns when to call it again, if nothing happens before. */
u64 supervisor_tick(struct supervisor *supervisor);
/* When the channel of one of its three children is readable. */
void supervisor_receive(struct supervisor *supervisor, struct child *child);
void supervisor_reap(struct supervisor *supervisor);

/* Whether the last change has taken effect, or failed. Only then may the next be asked for. */
bool supervisor_is_settled(const struct supervisor *supervisor);
void supervisor_pause(struct supervisor *supervisor, bool pauses);
void supervisor_change(struct supervisor *supervisor, const settings *list, bool is_reload);
/* At any time. */
void supervisor_stop(struct supervisor *supervisor);
void supervisor_fail(struct supervisor *supervisor, const struct error *error);
bool supervisor_has_stopped(const struct supervisor *supervisor);
