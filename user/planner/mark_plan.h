/* Probes that are found by a fixed name, and not by the user's patterns. */
#pragma once

#include "binary/usdt.h"
#include "planner/plan.h"

#define MARK_PROVIDER "profbpf"

/*
 * There is a letter for each argument: a zone's Variable, Text, File, and any Number. NULL if the
 * note is not as they say.
 */
struct planned_site *plan_usdt(struct plan *plan, const struct binary *binary,
			       const struct usdt *usdt, const char *arguments,
			       enum probe_role role);

/* The marks of profbpf.h. */
void plan_zones(struct plan *plan, const struct binary *binary);

/*
 * The functions by which a thread leaves calls without returning from them: to a handler of an
 * exception or a panic, by longjmp, or for another fiber.
 */
void plan_detours(struct plan *plan, struct binary *binary);

/* Where a PROBE_JUMP goes, from its readings. */
u64 jump_target_level(u64 saved_sp, u64 pointer_guard);
