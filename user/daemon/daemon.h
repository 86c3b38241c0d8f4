/* The supervisor's loop, which waits for signals, its children and `ctl`. */
#pragma once

#include "options/options.h"

/* Takes over the options, and returns the exit status. A reload keeps the `given` settings. */
int supervise(struct options *options, const settings *given);
