/* The member that every JSON format has, to say which sections may be short. */
#pragma once

#include "analysis/lower_bounds.h"
#include "base/json.h"

static inline void json_lower_bounds(struct json *json, const struct results *results)
{
	name_list names = list_lower_bounds(results);

	json_string(json, "lower_bounds");
	json_begin_array(json);
	vec_for_each(name, &names)
		json_string(json, *name);
	json_end_array(json);
	vec_deinit(&names);
}
