/* One live run, from the checks before it to the command's exit status after it. */
#pragma once

#include "os/command.h"
#include "pipeline/live.h"

#define SESSION_NAME_SIZE 64

/* What to profile, and how. */
struct target_options {
	struct id_list pids;
	char **command; /* what followed "--", or NULL */
	VEC(struct named_cgroup {
		enum choice_kind kind;
		const char *name;
	}) cgroups;
	bool is_whole_host;
	struct collector_options collector;
	const struct selection *selection;
};

/* What a run with them records. */
struct run target_options_run(const struct target_options *target);

struct session {
	struct target_options *target;
	struct stream *stream;
	struct command command;
	struct child_holder holder;
	struct cgroup_choice cgroups; /* in use if the collector's options point to it */
	char name[SESSION_NAME_SIZE]; /* of the first target */
	int signals;		      /* readable once we are asked to stop */
	struct collector *collector;
	struct live *live;
};

/* For a caller that outlives the session, and so releases and reaps the command itself. */
bool hold_command(struct target_options *target, struct command *command, struct error *error);

/* Checks the targets, and holds the command ready. Call session_deinit() even if this fails. */
bool session_init(struct session *session, struct target_options *target, struct stream *stream,
		  struct error *error);
void session_deinit(struct session *session);

/* The slow part of the start, for a caller who has something to do in between. */
bool session_attach(struct session *session, struct error *error);
/* Attaches and starts sampling. After this, step `live` until it ends. */
bool session_start(struct session *session, struct error *error);
/* The line that begins "Profiling ", with `ending` at its end, and any warning. */
void session_announce(const struct session *session, const char *ending);
/* Warns of patterns that have not matched yet. */
void session_warn(const struct session *session);
/* After the last step: fails if what was needed never matched. */
bool session_verdict(const struct session *session, struct error *error);
/* Lets the command run, if there is one. */
bool session_release_command(struct session *session, struct error *error);
/* After the last step: reports to the stream what has become of it. */
void session_note_command(struct session *session);
/* Takes everything out of the kernel. */
void session_detach(struct session *session);
/* The command's status, once it has one. 0 without a command, or if we leave it running. */
int session_await_command(struct session *session);
