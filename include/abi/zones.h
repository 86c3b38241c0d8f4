/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The probes of zones. The address of a zone's variable takes the place of a call's CFA. */
#pragma once

#include "abi/probes.h"

#define PROBE_ZONE_END PROBE_ROLE(14, ROLE_ENDS | ROLE_IN_BODY)
#define PROBE_ZONE_BEGIN PROBE_ROLE(20, ROLE_BEGINS)
