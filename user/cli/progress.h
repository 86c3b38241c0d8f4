/* What the user sees while a run goes on, and can still end it. */
#pragma once

#include "pipeline/session.h"

/* Steps the run to its end. It warns of the probes' overhead, and may draw a status line. */
void follow_run(struct session *session, bool may_draw);
