/* Reads JSON that someone else wrote, through YAJL. Every function accepts a NULL value. */
#pragma once

#include <yajl/yajl_tree.h>

#include "base/common.h"

#define MAX_JSON_DEPTH 64

/* NULL if it is not JSON, or is nested deeper than the limit. */
yajl_val json_parse(const char *text);
void json_tree_free(yajl_val *tree);

#define auto_json __attribute__((cleanup(json_tree_free), unused))

/* These return NULL, or 0, if there is no such member or it has another type. */
yajl_val json_member(yajl_val object, const char *key);
const char *json_member_text(yajl_val object, const char *key);
u64 json_member_number(yajl_val object, const char *key);

/* Of an array, or an object's values; NULL past the last. */
yajl_val json_item(yajl_val container, size_t index);
