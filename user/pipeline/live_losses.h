/*
 * What is out of sight in a process. That counts once, however often it is noticed. It holds for as
 * long as the process lives, so each of the daemon's windows tells of it again.
 */
#pragma once

#include "base/map.h"
#include "model/event.h"

/* A zeroed one is empty. */
struct live_losses {
	struct map notes; /* by the PID and the cause, as a pair; owned */
};

struct live;

/* The note says what it is, and why; it may be empty. */
void live_losses_add(struct live *live, enum loss_cause cause, u32 pid, const char *note);
void live_losses_repeat(struct live *live, u64 time);
void live_losses_forget(struct live_losses *losses, u32 pid);
void live_losses_deinit(struct live_losses *losses);
