/*
 * A command that we start. It is held just before exec until everything is attached, and it does
 * not depend on us afterwards. Prepare it before starting any thread or changing any limit or
 * signal setting, all of which it would inherit.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct command {
	u32 pid;     /* 0 if there is no child, or no more */
	int channel; /* to the child, until it execs */
	const char *name;
};

/* Forks, becomes the user behind sudo, and checks that the program can be run. `settings`, each
 * NAME=VALUE and ended by NULL, are added to its environment. */
bool command_prepare(struct command *command, char *const *argv, char *const *settings,
		     struct error *error);
bool command_release(struct command *command, struct error *error);
/* The status as a shell gives it. The command must have exited, or be about to. */
int command_reap(struct command *command);
/* The same without reaping it, or -1 while it runs. */
int command_peek(const struct command *command);
/* A command that was never released ends without running. One that was runs on. */
void command_deinit(struct command *command);

/* As a shell gives it. */
int exit_status_of(int wait_status);
/* The file that execvp() would run, or NULL and errno. The caller frees it. */
char *find_program(const char *name);
/* Starts `sh -c text` as a command would be run, in a process group of its own. -1 on failure. */
int start_shell(const char *text, int input);
/* Runs a brief helper as a command would be run, and appends what it prints. */
bool capture_output(char *const *argv, struct buffer *output);
