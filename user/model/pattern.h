/* The patterns that users type: * is any text, ? is one character, and all else is itself. */
#pragma once

#include "base/vec.h"

typedef VEC(const char *) pattern_list;

bool pattern_matches(const char *pattern, const char *text);
/* Whether any of the patterns matches FUNCTION or, if it has a lone colon, MODULE:FUNCTION. */
bool patterns_match_function(const pattern_list *patterns, const char *module, const char *name);
