/* Why two inputs cannot tell whether things got worse, and what would settle it. */
#pragma once

#include "analysis/diff.h"

/* Takes over the text. */
void add_caveat(struct diff *diff, enum caveat_effect effect, char *text);
/* Those that come of how the inputs were recorded. The scale must be known. */
void check_inputs(struct diff *diff);

/* On both sides. */
bool has_exact_calls(const struct diff *diff, const char *name);

/* Whether it covers a command's work from its start to its end. */
static inline bool is_whole_command(const struct run *run)
{
	return run->is_command && !command_was_stopped(run);
}
