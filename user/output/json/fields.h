#pragma once

#include <math.h>

#include "base/json.h"
#include "model/fields.h"

/* JSON has no number for these. NULL for any other. */
static inline const char *name_of_nonfinite(double value)
{
	return isfinite(value) ? NULL : isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
}

void json_labels(struct json *json, const struct catalog *catalog, u32 set);
/* As a member of the open object. A stack is a list of frames, from the outermost. */
void json_field(struct json *json, const struct catalog *catalog, struct field field);
