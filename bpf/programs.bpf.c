// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * All sources of events, in one object as they share their maps. A run loads those that it needs.
 */
#include "cgroups.h"
#include "cpu.h"
#include "growth.h"
#include "probes.h"
#include "waits.h"
