#pragma once

#include "collect/probes/plan_type.h"

extern const struct plan_type sampler_plan, allocator_plan, bypass_plan;
