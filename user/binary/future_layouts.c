#include "binary/future_layouts.h"

#include "base/text.h"

#define MAX_STEPS (1 << 20)
#define MAX_TYPES (1 << 21)
#define MAX_TYPE_DEPTH 600
#define MAX_MEMBERS 4096 /* and variants, of one type */
#define MAX_SELECTED 64
#define MAX_OFFSET (1U << 30)
#define BOX "alloc::boxed::Box<"
#define DYN_FUTURE "dyn core::future::future::Future<"

/* Its steps begin at an offset, so a type that only wraps another needs none of its own. */
struct layout {
	u32 step, shift;
};

struct known_type {
	struct layout layout;
	u32 async_depth; /* at which it was begun */
	bool is_begun, is_done;
};

/* Steps that follow one another. */
struct sequence {
	u32 first, last;
};

static struct layout layout_of(struct future_layouts *layouts, Dwarf_Die *type);

void future_layouts_deinit(struct future_layouts *layouts)
{
	rust_scopes_deinit(&layouts->scopes);
	vec_deinit(&layouts->steps);
	map_destroy(&layouts->types, free);
	map_destroy(&layouts->awaits, free);
	interner_deinit(&layouts->texts);
}

static u32 add_step(struct future_layouts *layouts, struct future_step step, struct layout to)
{
	if (!layouts->steps.count)
		vec_push(&layouts->steps, {0});
	if (layouts->steps.count == MAX_STEPS)
		return 0;
	step.target = to.step;
	step.shift = to.shift;
	vec_push(&layouts->steps, step);
	return layouts->steps.count - 1;
}

static struct layout lead_to(struct future_layouts *layouts, struct future_step step,
			     struct layout to)
{
	return (struct layout){to.step ? add_step(layouts, step, to) : 0};
}

static struct layout point_to(struct future_layouts *layouts, u32 offset, struct layout to)
{
	return lead_to(layouts, (struct future_step){0, offset, .op = FUTURE_POINTER, .size = 8},
		       to);
}

static void append(struct future_layouts *layouts, struct sequence *sequence, u32 step)
{
	if (!step)
		return;
	if (sequence->last)
		layouts->steps.items[sequence->last].next = step;
	sequence->first = sequence->first ?: step;
	sequence->last = step;
}

static void list_children(Dwarf_Die *parent, int tag, die_list *list)
{
	Dwarf_Die child;
	size_t seen = 0;

	for_each_child(&child, parent) {
		if (++seen > MAX_MEMBERS)
			break;
		if (dwarf_tag(&child) == tag)
			vec_push(list, child);
	}
}

/* With a NULL name, the first. */
static bool find_child(Dwarf_Die *parent, int tag, const char *name, Dwarf_Die *found)
{
	auto_vec die_list children = {0};

	if (parent->addr)
		list_children(parent, tag, &children);

	Dwarf_Die *child = vec_find(each, &children, !name || !strcmp(die_name(each), name));

	if (child)
		*found = *child;
	return child;
}

static bool find_member(Dwarf_Die *type, const char *name, Dwarf_Die *member)
{
	return find_child(type, DW_TAG_member, name, member);
}

static u32 offset_of(Dwarf_Die *member)
{
	return min_u64(die_number(member, DW_AT_data_member_location, 0), MAX_OFFSET);
}

static u64 size_of(Dwarf_Die *type)
{
	return type->addr ? die_number(type, DW_AT_byte_size, 0) : 0;
}

/* Of the type of a member, or of what a pointer points to. */
static struct layout layout_within(struct future_layouts *layouts, Dwarf_Die *die)
{
	Dwarf_Die type = die_type(die);
	struct layout layout = layout_of(layouts, &type);
	u64 shift = (u64)layout.shift + offset_of(die);

	return shift < MAX_OFFSET ? (struct layout){layout.step, shift} : (struct layout){0};
}

static bool is_skipped(const struct future_rules *rules, const char *type, Dwarf_Die *member)
{
	for (const char *const *each = rules->skipped; *each; each++)
		if (starts_with(*each, type) && (*each)[strlen(type)] == '.' &&
		    !strcmp(*each + strlen(type) + 1, die_name(member)))
			return true;
	return false;
}

static struct layout layout_of_fields(struct future_layouts *layouts, Dwarf_Die *type,
				      const char *path)
{
	auto_vec die_list members = {0};
	auto_vec VEC(struct layout) fields = {0};
	struct sequence sequence = {0};

	list_children(type, DW_TAG_member, &members);
	vec_for_each(member, &members) {
		struct layout field = is_skipped(layouts->rules, path, member)
					      ? (struct layout){0}
					      : layout_within(layouts, member);

		if (field.step)
			vec_push(&fields, field);
	}
	if (fields.count == 1)
		return *fields.items;
	vec_for_each(field, &fields)
		append(layouts, &sequence, add_step(layouts, (struct future_step){0}, *field));
	return (struct layout){sequence.first};
}

/* The step that tests an enum's tag, less its value. False if the tag is not of a usable size. */
static bool find_tag(Dwarf_Die *variants, struct future_step *test)
{
	Dwarf_Die tag = *variants;

	if (!die_follow(&tag, DW_AT_discr))
		return false;

	Dwarf_Die type = die_type(&tag);
	u64 size = size_of(&type);

	*test = (struct future_step){0, offset_of(&tag), .op = FUTURE_CASE, .size = size};
	return size && size <= sizeof(u64);
}

static u64 tag_of(Dwarf_Die *variant, size_t size)
{
	return die_number(variant, DW_AT_discr_value, 0) & UINT64_MAX >> (64 - 8 * size);
}

static struct layout layout_of_variant(struct future_layouts *layouts, Dwarf_Die *variant)
{
	Dwarf_Die member;

	return find_member(variant, NULL, &member) ? layout_within(layouts, &member)
						   : (struct layout){0};
}

/* Where the tag is in a niche of one variant's fields, that variant has every other value. */
static struct layout layout_of_enum(struct future_layouts *layouts, Dwarf_Die *part)
{
	auto_vec die_list variants = {0};
	struct sequence sequence = {0};
	struct future_step test;

	list_children(part, DW_TAG_variant, &variants);

	Dwarf_Die *dataful = vec_find(each, &variants, !dwarf_hasattr(each, DW_AT_discr_value));
	struct layout otherwise =
		dataful ? layout_of_variant(layouts, dataful) : (struct layout){0};

	if (!find_tag(part, &test))
		return dwarf_hasattr(part, DW_AT_discr) ? (struct layout){0} : otherwise;
	vec_for_each(variant, &variants) {
		if (variant == dataful)
			continue;

		struct layout layout = layout_of_variant(layouts, variant);

		test.value = tag_of(variant, test.size);
		if (layout.step || otherwise.step)
			append(layouts, &sequence, add_step(layouts, test, layout));
	}
	append(layouts, &sequence, lead_to(layouts, (struct future_step){0}, otherwise).step);
	return (struct layout){sequence.first};
}

static const char *keep_text(struct future_layouts *layouts, const char *text)
{
	return text ? interner_data(&layouts->texts,
				    interner_add(&layouts->texts, text, strlen(text)))
		    : NULL;
}

static const char *file_of(struct future_layouts *layouts, Dwarf_Die *die)
{
	return keep_text(layouts, dwarf_info_declared_in(layouts->scopes.info, die));
}

/*
 * A state has the line of an await within the macro that made it. But the body's variable for what
 * it awaits has that of the macro's use. Returns 0 unless that is certain.
 */
static u32 line_of_macro(struct future_layouts *layouts, Dwarf_Die *state, Dwarf_Die *awaitee,
			 const char *file)
{
	auto_vec die_list variables = {0};
	Dwarf_Die body, awaited = die_type(awaitee);
	u32 line = 0;

	if (awaited.addr && rust_find_body(&layouts->scopes, state, &body))
		list_scope(&body, &variables);
	vec_for_each(variable, &variables) {
		Dwarf_Die type = die_type(variable);
		u32 own = die_number(variable, DW_AT_decl_line, 0);

		if (!type.addr || strcmp(die_name(variable), "__awaitee") != 0 ||
		    strcmp(die_name(&type), die_name(&awaited)) != 0)
			continue;
		if ((line && line != own) || file_of(layouts, variable) != file)
			return 0;
		line = own;
	}
	return line;
}

/* `function` has its name and its file. */
static u32 add_await(struct future_layouts *layouts, Dwarf_Die *state, Dwarf_Die *member,
		     struct future_step test, struct source_frame function)
{
	Dwarf_Die locals = die_type(member), awaitee;
	bool awaits = find_member(&locals, "__awaitee", &awaitee);
	u32 step = add_step(layouts, test,
			    awaits ? layout_within(layouts, &awaitee) : (struct layout){0});

	if (file_of(layouts, member) == function.file)
		function.line = die_number(member, DW_AT_decl_line, 0);
	else if (awaits)
		function.line = line_of_macro(layouts, state, &awaitee, function.file);
	*map_get_or_new(&layouts->awaits, step, struct source_frame) = function;
	return step;
}

static struct layout layout_of_async(struct future_layouts *layouts, Dwarf_Die *state,
				     Dwarf_Die *part)
{
	auto_free char *name = rust_async_name(&layouts->scopes, state);
	struct source_frame function = {keep_text(layouts, name)};
	auto_vec die_list variants = {0};
	struct sequence sequence = {0};
	struct future_step test;
	Dwarf_Die member;

	if (find_tag(part, &test))
		list_children(part, DW_TAG_variant, &variants);
	test.op = FUTURE_AWAIT;
	layouts->async_depth++;
	vec_for_each(variant, &variants) {
		if (!find_member(variant, NULL, &member))
			continue;
		test.value = tag_of(variant, test.size);
		if (!test.value)
			function.file = file_of(layouts, &member);
		else if (test.value >= FIRST_SUSPENDED_STATE)
			append(layouts, &sequence,
			       add_await(layouts, state, &member, test, function));
	}
	layouts->async_depth--;
	return (struct layout){sequence.first};
}

/* select! polls a tuple of futures, but for those whose bits are set in a mask. */
static struct layout layout_of_select(struct future_layouts *layouts, Dwarf_Die *mask,
				      Dwarf_Die *futures)
{
	Dwarf_Die pointer = die_type(futures), tuple = die_type(&pointer);
	struct future_step test = {0, offset_of(mask), .op = FUTURE_UNLESS, .size = 8};
	auto_vec die_list members = {0};
	struct sequence sequence = {0};

	if (tuple.addr)
		list_children(&tuple, DW_TAG_member, &members);
	vec_for_each(member, &members) {
		struct layout branch =
			point_to(layouts, offset_of(futures), layout_within(layouts, member));

		test.value = strtoul(die_name(member) + strspn(die_name(member), "_"), NULL, 10);
		if (test.value < MAX_SELECTED)
			append(layouts, &sequence, lead_to(layouts, test, branch).step);
	}
	return (struct layout){sequence.first};
}

/* FuturesUnordered owns a list of nodes, through raw pointers. */
static struct layout layout_of_unordered(struct future_layouts *layouts, Dwarf_Die *head)
{
	Dwarf_Die atomic = die_type(head), node, future, next;

	if (!find_child(&atomic, DW_TAG_template_type_parameter, NULL, &node) ||
	    !die_follow(&node, DW_AT_type) ||
	    (dwarf_tag(&node) == DW_TAG_pointer_type && !die_follow(&node, DW_AT_type)) ||
	    !find_member(&node, "future", &future) || !find_member(&node, "next_all", &next))
		return (struct layout){0};

	struct layout each =
		lead_to(layouts, (struct future_step){0}, layout_within(layouts, &future));
	u32 onwards = point_to(layouts, offset_of(&next), each).step;

	if (onwards)
		layouts->steps.items[each.step].next = onwards;
	return point_to(layouts, offset_of(head), each);
}

static struct layout layout_of_wide_pointer(struct future_layouts *layouts, Dwarf_Die *type)
{
	Dwarf_Die data;

	if (!find_member(type, NULL, &data) || offset_of(&data))
		return (struct layout){0};

	Dwarf_Die pointer = die_type(&data), pointee = die_type(&pointer);
	const char *name = pointee.addr ? die_name(&pointee) : "";

	if (!strcmp(die_name(&data), "data_ptr"))
		return lead_to(
			layouts,
			(struct future_step){size_of(&pointee), .op = FUTURE_SLICE, .size = 8},
			layout_of(layouts, &pointee));
	if (!starts_with(name + (*name == '('), DYN_FUTURE))
		return (struct layout){0};
	return (struct layout){add_step(layouts, (struct future_step){.op = FUTURE_DYN, .size = 8},
					(struct layout){0})};
}

static struct layout leaf_of_kind(struct future_layouts *layouts, size_t kind)
{
	return (struct layout){add_step(layouts, (struct future_step){kind, .op = FUTURE_LEAF},
					(struct layout){0})};
}

static struct layout layout_of_leaf(struct future_layouts *layouts, const struct leaf_rule *rule)
{
	size_t kind = rule - layouts->rules->leaves;
	struct future_step test = {0, rule->telling_offset, .op = FUTURE_CASE, .size = 8};
	struct layout leaf = leaf_of_kind(layouts, kind);

	if (!rule->telling_offset)
		return leaf;
	test.next = leaf.step;
	return point_to(layouts, 0, lead_to(layouts, test, leaf_of_kind(layouts, kind + 1)));
}

static const struct leaf_rule *rule_for(const struct future_rules *rules, const char *path,
					bool is_async)
{
	for (const struct leaf_rule *rule = rules->leaves; rule < rules->leaves + rules->leaf_count;
	     rule++)
		if (rule->path &&
		    (is_async ? ends_with(rule->path, "::") && starts_with(path, rule->path)
			      : !strcmp(path, rule->path)))
			return rule;
	return NULL;
}

static bool is_exclusive_pointer(const char *name)
{
	return starts_with(name, "&mut ") || starts_with(name, BOX);
}

static struct layout layout_of_struct(struct future_layouts *layouts, Dwarf_Die *type)
{
	const char *name = die_name(type);
	Dwarf_Die child, futures;
	char path[256];

	if (is_exclusive_pointer(name))
		return layout_of_wide_pointer(layouts, type);
	snprintf(path, sizeof(path), "%s::%.*s", rust_path_of(&layouts->scopes, type),
		 (int)strcspn(name, "<"), name);

	const struct leaf_rule *rule = rule_for(layouts->rules, path, is_rust_async(type));

	if (rule)
		return layout_of_leaf(layouts, rule);
	if (find_child(type, DW_TAG_variant_part, NULL, &child))
		return is_rust_async(type) ? layout_of_async(layouts, type, &child)
					   : layout_of_enum(layouts, &child);
	if (starts_with(name, "{closure_env#") && find_member(type, "_ref__disabled", &child) &&
	    find_member(type, "_ref__futures", &futures))
		return layout_of_select(layouts, &child, &futures);
	if (ends_with(path, "::FuturesUnordered") && find_member(type, "head_all", &child))
		return layout_of_unordered(layouts, &child);
	return layout_of_fields(layouts, type, path);
}

/* An async function may await itself in a box. Any other type that holds itself is mere data. */
static struct layout layout_of_begun(struct future_layouts *layouts, struct known_type *known)
{
	if (known->async_depth == layouts->async_depth)
		return (struct layout){0};
	if (!known->layout.step)
		known->layout.step = add_step(layouts, (struct future_step){0}, (struct layout){0});
	return known->layout;
}

static struct layout layout_of(struct future_layouts *layouts, Dwarf_Die *type)
{
	int tag = type->addr ? dwarf_tag(type) : 0;
	bool is_pointer = tag == DW_TAG_pointer_type && is_exclusive_pointer(die_name(type));

	if ((tag != DW_TAG_structure_type && !is_pointer) || layouts->depth == MAX_TYPE_DEPTH ||
	    layouts->types.count == MAX_TYPES)
		return (struct layout){0};

	struct known_type *known = map_get_or_new(&layouts->types, rust_key(&layouts->scopes, type),
						  struct known_type);

	if (known->is_begun)
		return known->is_done ? known->layout : layout_of_begun(layouts, known);
	*known = (struct known_type){.async_depth = layouts->async_depth, .is_begun = true};
	layouts->depth++;

	struct layout layout = is_pointer ? point_to(layouts, 0, layout_within(layouts, type))
					  : layout_of_struct(layouts, type);

	layouts->depth--;
	if (known->layout.step) {
		layouts->steps.items[known->layout.step].target = layout.step;
		layouts->steps.items[known->layout.step].shift = layout.shift;
	}
	known->layout = layout;
	known->is_done = true;
	return layout;
}

u32 layout_of_type(struct future_layouts *layouts, Dwarf_Die *type)
{
	struct layout layout = layout_of(layouts, type);

	return layout.shift ? lead_to(layouts, (struct future_step){0}, layout).step : layout.step;
}

/* From Pin<&mut T>, to T. */
static bool unpin_type(Dwarf_Die *type)
{
	return type->addr && starts_with(die_name(type), "Pin<&mut ") &&
	       find_member(type, NULL, type) && die_follow(type, DW_AT_type) &&
	       dwarf_tag(type) == DW_TAG_pointer_type && die_follow(type, DW_AT_type);
}

u32 layout_of_polled(struct future_layouts *layouts, struct dwarf_info *info, u64 poll, u64 size)
{
	Dwarf_Die function, self;

	if (!rust_function_at(&layouts->scopes, info, poll, &function) ||
	    !find_child(&function, DW_TAG_formal_parameter, NULL, &self))
		return 0;

	Dwarf_Die type = die_type(&self);

	return unpin_type(&type) && size_of(&type) == size ? layout_of_type(layouts, &type) : 0;
}

u32 layout_of_instance(struct future_layouts *layouts, struct dwarf_info *info, u64 function,
		       const char *path)
{
	Dwarf_Die die, type;

	if (!rust_function_at(&layouts->scopes, info, function, &die))
		return 0;

	const char *generics = strchr(die_name(&die), '<');
	auto_free char *name =
		xasprintf("%s%s", layouts->scopes.sought, generics ? generics + 1 : "");

	return rust_find(&layouts->scopes, &die, path, name, &type) ? layout_of_type(layouts, &type)
								    : 0;
}
