// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * All programs are one object, as they share their maps. The Makefile adds each feature's
 * sources/NAME/source.h. A run loads the programs that it needs: see user/collect/bpf_part.h.
 */
#include "capture/cgroups.h"
#include "capture/hotplug.h"
#include "sources/probes/hits.h"
