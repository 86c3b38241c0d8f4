/* What the commands share: exit statuses, messages, and parsing their arguments. */
#pragma once

#include <argp.h>

#include "base/error.h"

enum exit_status {
	EXIT_DONE = 0,
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
	EXIT_THRESHOLD = 3,    /* diff found what --fail-above forbids */
	EXIT_INCONCLUSIVE = 4, /* or cannot tell whether it is there */
};

/* Each takes its own name as argv[0], and returns the exit status. */
int run_record(int argc, char **argv);
int run_report(int argc, char **argv);
int run_diff(int argc, char **argv);
int run_top(int argc, char **argv);
int run_daemon(int argc, char **argv);
int run_ctl(int argc, char **argv);
int run_doctor(int argc, char **argv);

/* One line on standard error. Whatever the arguments hold, it stays one line of plain text. */
void say(const char *format, ...) PRINTF_LIKE(1, 2);
/* Prints the error, and returns EXIT_FAILED. */
int fail_with(const struct error *error);
__attribute__((noreturn)) void usage_error(const char *format, ...) PRINTF_LIKE(1, 2);

/* Where the options that follow come from, such as a line of a file; NULL for the command line. */
void set_usage_origin(const char *origin);

/* Adds --help, --version and --verbose, and exits with one line if the arguments are wrong. */
void parse_arguments(const struct argp *argp, const char *command, int argc, char **argv,
		     void *input);
/*
 * The index of `value` in a NULL-ended list. A usage error that lists the choices if it is not
 * there.
 */
int parse_choice(const char *option, const char *value, const char *const *choices);
/* A usage error if it is no duration, or 0. */
u64 parse_duration_option(const char *option, const char *text);

/* A word that a shell reads back as `text`. The caller frees it. */
char *shell_quote(const char *text);
/* 0 if the descriptor is not a terminal. */
size_t terminal_width(int fd);
