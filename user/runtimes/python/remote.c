#include "runtimes/python/remote.h"

#include "abi/probes.h"

#define MAX_NAME_SIZE 64
#define MAX_HINTS 4096
#define MAX_SLOTS 64
#define MAX_SET_SLOTS (1 << 26)

#define TYPE_MEMBERS 240
#define TYPE_DICT_OFFSET 288
#define HAS_INLINE_VALUES (1 << 2)
#define HAS_MANAGED_DICT (1 << 4)
#define IS_INTEGER (1 << 24)
#define IS_LIST (1 << 25)
#define IS_TUPLE (1 << 26)
#define IS_DICT (1 << 29)

#define FIRST_DIGIT 24
#define DIGIT_BITS 30
#define LIST_ITEMS 24
#define DICT_KEYS 32
#define DICT_VALUES 40
#define MANAGED_DICT 24	  /* before the object */
#define MANAGED_VALUES 32 /* the same, in 3.11 */
#define VALUES_ARE_VALID 3
#define CELL_CONTENTS 16
#define FUNCTION_CLOSURE 72
#define CODE_VARIABLES 96
#define SET_USED 24
#define SET_SLOT_SIZE 16

bool remote_read(struct remote *remote, void *to, size_t size, u64 address)
{
	remote->failed = remote->failed || !remote->budget ||
			 !page_cache_read(remote->memory, to, size, address);
	remote->budget -= !!remote->budget;
	if (remote->failed)
		memset(to, 0, size);
	return !remote->failed;
}

u64 remote_word(struct remote *remote, u64 address)
{
	u64 word;

	remote_read(remote, &word, sizeof(word), address);
	return word;
}

static u64 flags_of(struct remote *remote, u64 object)
{
	return object ? remote_word(remote, remote_type(remote, object) + TYPE_FLAGS) : 0;
}

/* It stops at the page's end if that decides, as the next may not be there. */
static bool is_c_string(struct remote *remote, u64 address, const char *text)
{
	char copy[MAX_NAME_SIZE];
	size_t size = strlen(text) + 1;
	size_t first = min_u64(size, CACHED_PAGE_SIZE - address % CACHED_PAGE_SIZE);

	return size <= sizeof(copy) && remote_read(remote, copy, first, address) &&
	       !memcmp(copy, text, first) &&
	       (first == size ||
		(remote_read(remote, copy, size, address) && !memcmp(copy, text, size)));
}

bool remote_is_of_class(struct remote *remote, u64 object, const char *name)
{
	return flags_of(remote, object) & TYPE_IS_ON_HEAP &&
	       is_c_string(remote, remote_word(remote, remote_type(remote, object) + TYPE_NAME_AT),
			   name);
}

bool remote_is_text(struct remote *remote, u64 string, const char *text)
{
	return string && remote_word(remote, string + PYTHON_LENGTH) == strlen(text) &&
	       is_c_string(remote, string + remote->strings.ascii_text, text);
}

char *remote_text(struct remote *remote, u64 string)
{
	u8 copy[MAX_PROBE_TEXT - 1];

	if (!(flags_of(remote, string) & TYPE_IS_STRING) ||
	    !remote_read(remote, copy, remote->strings.ascii_text, string))
		return NULL;

	u64 size = python_text_size(remote->strings, bytes_of(copy, remote->strings.ascii_text));

	size = min_u64(size, sizeof(copy));
	return remote_read(remote, copy, size, string)
		       ? python_text(remote->strings, bytes_of(copy, size))
		       : NULL;
}

u64 remote_integer(struct remote *remote, u64 object)
{
	u32 digits[3] = {0};

	if (!(flags_of(remote, object) & IS_INTEGER))
		return 0;

	u64 count =
		remote_word(remote, object + PYTHON_LENGTH) >> (remote->layout->minor > 11 ? 3 : 0);

	remote_read(remote, digits, min_u64(count, ARRAY_SIZE(digits)) * sizeof(u32),
		    object + FIRST_DIGIT);
	return digits[0] | (u64)digits[1] << DIGIT_BITS | (u64)digits[2] << 2 * DIGIT_BITS;
}

struct remote_array remote_array(struct remote *remote, u64 object)
{
	u64 flags = flags_of(remote, object);

	if (!(flags & (IS_LIST | IS_TUPLE)))
		return (struct remote_array){0};
	return (struct remote_array){flags & IS_LIST ? remote_word(remote, object + LIST_ITEMS)
						     : object + remote->layout->first_item,
				     remote_word(remote, object + PYTHON_LENGTH)};
}

/* The instances of a class share their keys, and each has its `values` apart. */
static struct remote_dict entries_of(struct remote *remote, u64 keys, u64 values)
{
	struct {
		u64 references;
		u8 log_size, log_index_size, has_only_strings;
		u64 usable, count;
	} head;

	remote_read(remote, &head, sizeof(head), keys);

	u32 stride = (head.has_only_strings ? 2 : 3) * sizeof(u64);
	u64 end = keys + sizeof(head) + (1ULL << head.log_index_size % 64) + stride;
	struct remote_dict dict = {end - 2 * sizeof(u64), end - sizeof(u64), head.count, stride,
				   stride};

	if (values) {
		dict.values = values;
		dict.value_stride = sizeof(u64);
	}
	/* From 3.13 on, values begin with how many they have room for. */
	if (values && remote->layout->minor >= 13) {
		dict.count = min_u64(dict.count, (u8)remote_word(remote, values));
		dict.values += sizeof(u64);
	}
	return dict;
}

struct remote_dict remote_dict(struct remote *remote, u64 object)
{
	if (!(flags_of(remote, object) & IS_DICT))
		return (struct remote_dict){0};
	return entries_of(remote, remote_word(remote, object + DICT_KEYS),
			  remote_word(remote, object + DICT_VALUES));
}

/* Returns the count if it is not among the keys. */
static u64 find_key(struct remote *remote, struct remote_dict dict, const char *name)
{
	u64 hint = mix(mix(0, dict.keys), (uintptr_t)name),
	    index = map_get(remote->hints, hint) - 1;

	if (index < dict.count && remote_is_text(remote, remote_key_at(remote, dict, index), name))
		return index;
	for (index = 0; index < dict.count && !remote->failed; index++) {
		if (!remote_is_text(remote, remote_key_at(remote, dict, index), name))
			continue;
		if (remote->hints->count >= MAX_HINTS)
			map_deinit(remote->hints);
		map_put(remote->hints, hint, index + 1);
		return index;
	}
	return dict.count;
}

u64 remote_item(struct remote *remote, struct remote_dict dict, const char *name)
{
	u64 index = find_key(remote, dict, name);

	return index < dict.count ? remote_value_at(remote, dict, index) : 0;
}

/* Until something asks for an instance's dict, it has only its values. 0 once they are in one. */
static u64 bare_values(struct remote *remote, u64 object, u64 type, u64 dict)
{
	if (remote->layout->minor == 12)
		return dict & 1 ? dict + 1 : 0;
	if (dict)
		return 0;
	if (remote->layout->minor == 11)
		return remote_word(remote, object - MANAGED_VALUES);
	if (!(remote_word(remote, type + TYPE_FLAGS) & HAS_INLINE_VALUES))
		return 0;

	u64 values = object + remote_word(remote, type + TYPE_SIZE);

	return (u8)(remote_word(remote, values) >> 8 * VALUES_ARE_VALID) ? values : 0;
}

static struct remote_dict attributes_of(struct remote *remote, u64 object, u64 type)
{
	if (!(remote_word(remote, type + TYPE_FLAGS) & HAS_MANAGED_DICT)) {
		i64 offset = (i64)remote_word(remote, type + TYPE_DICT_OFFSET);

		return remote_dict(remote, offset > 0 ? remote_word(remote, object + offset) : 0);
	}

	u64 dict = remote_word(remote, object - MANAGED_DICT);
	u64 values = bare_values(remote, object, type, dict);

	return values ? entries_of(remote, remote_word(remote, type + remote->layout->shared_keys),
				   values)
		      : remote_dict(remote, dict);
}

static u64 find_slot(struct remote *remote, u64 object, u64 type, const char *name)
{
	struct {
		u64 name, kind, offset, flags, doc;
	} member;
	u64 members = remote_word(remote, type + TYPE_MEMBERS);
	u64 count = min_u64(remote_word(remote, type + PYTHON_LENGTH), MAX_SLOTS);

	for (u64 i = 0; i < count; i++)
		if (remote_read(remote, &member, sizeof(member), members + i * sizeof(member)) &&
		    is_c_string(remote, member.name, name))
			return remote_word(remote, object + member.offset);
	return 0;
}

u64 remote_attribute(struct remote *remote, u64 object, const char *name)
{
	u64 type = remote_type(remote, object);
	u64 value = type ? remote_item(remote, attributes_of(remote, object, type), name) : 0;

	for (int i = 0; i < MAX_PYTHON_BASES && type && !value; i++) {
		if (remote_word(remote, type + TYPE_FLAGS) & TYPE_IS_IMMUTABLE)
			break;
		value = find_slot(remote, object, type, name);
		type = remote_word(remote, type + TYPE_BASE);
	}
	return value;
}

/* The names of a code object's variables, as keys. The free ones are last. */
static struct remote_dict variables_of(struct remote *remote, u64 code)
{
	struct remote_array names =
		remote_array(remote, remote_word(remote, code + CODE_VARIABLES));

	return (struct remote_dict){names.items, 0, names.count, sizeof(u64), sizeof(u64)};
}

u64 remote_free_variable(struct remote *remote, u64 function, const char *name)
{
	struct remote_array cells =
		remote_array(remote, remote_word(remote, function + FUNCTION_CLOSURE));
	struct remote_dict names =
		variables_of(remote, remote_word(remote, function + FUNCTION_CODE));
	u64 cell = remote_array_at(remote, cells,
				   find_key(remote, names, name) - (names.count - cells.count));

	return cell ? remote_word(remote, cell + CELL_CONTENTS) : 0;
}

u64 remote_local(struct remote *remote, u64 code, u64 locals, const char *name)
{
	struct remote_dict variables = variables_of(remote, code);

	variables.values = locals;
	return remote_item(remote, variables, name) & ~PYTHON_TAG_BITS;
}

struct remote_set remote_set(struct remote *remote, u64 object)
{
	struct {
		u64 used, mask, table;
	} set;

	if (!object || !remote_read(remote, &set, sizeof(set), object + SET_USED))
		return (struct remote_set){0};
	remote->failed =
		set.mask >= MAX_SET_SLOTS || set.mask & (set.mask + 1) || set.used > set.mask;
	return remote->failed ? (struct remote_set){0}
			      : (struct remote_set){set.table, 0, set.mask + 1, set.used};
}

u64 remote_set_next(struct remote *remote, struct remote_set *set)
{
	while (set->next < set->end) {
		struct {
			u64 key;
			i64 hash; /* -1 if it has been taken out */
		} slot;

		if (!remote_read(remote, &slot, SET_SLOT_SIZE,
				 set->table + set->next++ * SET_SLOT_SIZE))
			break;
		if (slot.key && slot.hash != -1)
			return slot.key;
	}
	return 0;
}
