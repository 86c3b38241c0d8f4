/* What to do without when the kernel refuses a BPF program. */
#pragma once

#include "collect/programs.h"

struct refusal {
	int error;	  /* an errno */
	char program[64]; /* "" if none was to blame, as when a map could not be made */
};

/* Takes the program's name from a warning of libbpf's, if it has one. */
void refusal_read_warning(struct refusal *refusal, const char *warning);
/*
 * Gives up the part that was refused. Returns false if there is none, or if the cause is another,
 * such as a lack of memory. A lesser run would then hide what is wrong.
 */
bool fall_back(struct program_options *options, const struct program_options *wanted,
	       const struct refusal *refusal);
