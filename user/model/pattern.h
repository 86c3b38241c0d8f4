/* The patterns that users type: * is any text, ? is one character, \* and \? are those signs. */
#pragma once

#include "base/vec.h"

/* What compilers append, after a dot, to the name of a part or a copy of a function. */
#define CLONE_SUFFIXES "cold,isra,constprop,part,llvm,lto_priv,__uniq,localalias,specialized,warm"

typedef VEC(const char *) pattern_list;

bool pattern_matches(const char *pattern, const char *text);

/* These are for FUNCTION or, with a lone colon, MODULE:FUNCTION. */
const char *pattern_function_part(const char *pattern);
/* False if it names no module. */
bool pattern_matches_module(const char *pattern, const char *module);
bool pattern_matches_function(const char *pattern, const char *module, const char *name);
bool patterns_match_function(const pattern_list *patterns, const char *module, const char *name);
