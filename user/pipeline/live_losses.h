/*
 * What pipeline_report_unseen() has reported. It holds for as long as the process lives, so each of
 * the daemon's windows reports it again.
 */
#pragma once

#include "base/map.h"
#include "model/event.h"

/* A zeroed one is empty. */
struct live_losses {
	struct map notes; /* by the PID and the cause, as a pair; owned */
};

struct live;

void live_losses_repeat(struct live *live, u64 time);
void live_losses_forget(struct live_losses *losses, u32 pid);
void live_losses_deinit(struct live_losses *losses);
