// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * All sources of events, in one object as they share their maps. A run loads those that it needs.
 */
#include "capture/cgroups.h"
#include "sources/cpu/samples.h"
#include "sources/heap/growth.h"
#include "sources/probes/hits.h"
#include "sources/waits/switches.h"
