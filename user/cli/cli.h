/* What the commands share: exit statuses, and messages on standard error. */
#pragma once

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
int run_dump(int argc, char **argv);
int run_daemon(int argc, char **argv);
int run_ctl(int argc, char **argv);
int run_doctor(int argc, char **argv);

/* One line on standard error. Whatever the arguments hold, it stays one line of plain text. */
void say(const char *format, ...) PRINTF_LIKE(1, 2);
/* Prints the error, and returns EXIT_FAILED. */
int fail_with(const struct error *error);
__attribute__((noreturn)) void usage_error(const char *format, ...) PRINTF_LIKE(1, 2);
extern const char *help_command; /* whose --help that points to */

/* 0 if the descriptor is not a terminal. */
size_t terminal_width(int fd);

/* Redrawn in place on standard error, if that is a terminal. A zeroed one is ready. */
struct status_line {
	bool is_shared; /* with another program, so keep to the right edge and off its cursor */
	u64 drawn_at;
	size_t drawn_length;
};

bool status_line_is_due(const struct status_line *line);
void status_line_draw(struct status_line *line, const char *format, ...) PRINTF_LIKE(2, 3);
void status_line_clear(struct status_line *line);
