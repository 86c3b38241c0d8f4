#include "base/json_tree.h"

#include <string.h>
#include <yajl/yajl_parse.h>

static int descend(void *context)
{
	return ++*(int *)context <= MAX_JSON_DEPTH;
}

static int ascend(void *context)
{
	--*(int *)context;
	return true;
}

/* YAJL frees a tree by recursion, and leaks one that it could not finish, so check first. */
static bool is_shallow_json(const char *text)
{
	static const yajl_callbacks callbacks = {.yajl_start_map = descend,
						 .yajl_end_map = ascend,
						 .yajl_start_array = descend,
						 .yajl_end_array = ascend};
	int depth = 0;
	yajl_handle parser = yajl_alloc(&callbacks, NULL, &depth);
	bool is_sound = yajl_parse(parser, (const u8 *)text, strlen(text)) == yajl_status_ok &&
			yajl_complete_parse(parser) == yajl_status_ok;

	yajl_free(parser);
	return is_sound;
}

yajl_val json_parse(const char *text)
{
	return text && is_shallow_json(text) ? yajl_tree_parse(text, NULL, 0) : NULL;
}

void json_tree_free(yajl_val *tree)
{
	yajl_tree_free(*tree);
}

yajl_val json_member(yajl_val object, const char *key)
{
	return yajl_tree_get(object, (const char *[]){key, NULL}, yajl_t_any);
}

const char *json_member_text(yajl_val object, const char *key)
{
	yajl_val member = json_member(object, key);

	return YAJL_GET_STRING(member);
}

u64 json_member_number(yajl_val object, const char *key)
{
	yajl_val member = json_member(object, key);

	return YAJL_IS_INTEGER(member) && YAJL_GET_INTEGER(member) > 0 ? YAJL_GET_INTEGER(member)
								       : 0;
}

yajl_val json_item(yajl_val container, size_t index)
{
	if (YAJL_IS_ARRAY(container) && index < container->u.array.len)
		return container->u.array.values[index];
	if (YAJL_IS_OBJECT(container) && index < container->u.object.len)
		return container->u.object.values[index];
	return NULL;
}
