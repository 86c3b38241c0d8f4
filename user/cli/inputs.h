/* The options that select from files, and reading them with a bar of progress. */
#pragma once

#include "cli/cli.h"
#include "os/permissions.h"
#include "pipeline/replay.h"

#define LABEL_KEYS_HELP "Of the program's labels, keep only those with these keys"

/* Its input is a zeroed struct selection. */
extern const struct argp selection_argp;

/* A usage error that shows the forms if `text` is no TIME. `option` is for that error. */
struct moment parse_time_option(const char *option, const char *text);
/* 0 for "off". */
u64 parse_max_memory(const char *text);
enum profile_type parse_profile_type(const char *text);
/* A usage error if the key starts with @ and is none of ours. */
void check_label_key(const char *option, const char *key);
/* Adds a list such as "route, tenant" to `keys`, which then is a string. */
void append_label_keys(struct buffer *keys, const char *option, const char *list);
/* For --label KEY=VALUE. */
void require_label(struct selection *selection, const char *pair);

/* Those who may read all of these files, and all recordings in the directories among them. */
struct audience audience_of_inputs(const char *const *paths, size_t count);

/* replay(), with a bar on a terminal if it takes long. It says so if nothing was selected. */
bool load_files(const char *const *paths, size_t count, const struct selection *selection,
		struct stream *stream, struct error *error);
/* The same for a request, whose `progress` is replaced. */
bool load_request(struct replay_request request, struct stream *stream, struct error *error);
