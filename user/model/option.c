#include "model/option.h"

#include "base/text.h"
#include "base/units.h"
#include "model/pattern.h"

typedef VEC(char *) word_list;

bool option_switch(const struct option_value *value, void *field)
{
	*(bool *)field = true;
	return true;
}

bool option_text(const struct option_value *value, void *field)
{
	*(const char **)field = value->text;
	return true;
}

bool option_texts(const struct option_value *value, void *field)
{
	vec_push((pattern_list *)field, value->text);
	return true;
}

bool option_patterns(const struct option_value *value, void *field)
{
	const char *pattern = text_trim(value->text);

	vec_push((pattern_list *)field, pattern);
	return *pattern_function_part(pattern) ||
	       error_set(value->error,
			 "%s takes FUNCTION or MODULE:FUNCTION, not '%s'; * stands for any text",
			 value->label, pattern);
}

/* Both machines are little-endian, so a narrower field takes the first bytes. */
static bool store(const struct option_spec *spec, u64 number, void *field)
{
	memcpy(field, &number, spec->field.size);
	return number >= spec->least && number <= (spec->most ?: UINT64_MAX);
}

bool option_number(const struct option_value *value, void *field)
{
	u64 number;

	return parse_number(value->text, 0, UINT64_MAX, &number) &&
	       store(value->spec, number, field);
}

bool option_size(const struct option_value *value, void *field)
{
	u64 bytes;

	return parse_size(value->text, &bytes) && store(value->spec, bytes, field);
}

bool option_duration(const struct option_value *value, void *field)
{
	const struct option_spec *spec = value->spec;
	u64 *ns = field;

	if (parse_duration(value->text, ns) &&
	    (*ns ? *ns >= spec->least : !strcmp(spec->preset ?: "", "0s")))
		return true;
	return error_set(value->error, "%s takes %s, not '%s'", value->label,
			 spec->takes ?: "a duration such as 10, 1.5s, 500ms or 2m", value->text);
}

const char *option_choice_at(const struct option_spec *spec, size_t index)
{
	return spec->choice ? spec->choice(index) : spec->choices ? spec->choices[index] : NULL;
}

static bool find_choice(const struct option_value *value, size_t *index)
{
	for (*index = 0; option_choice_at(value->spec, *index); ++*index)
		if (!strcasecmp(value->text, option_choice_at(value->spec, *index)))
			return true;

	auto_free char *choices = list_choices(value->spec, " or ");

	return error_set(value->error, "%s takes %s, not '%s'", value->label, choices, value->text);
}

bool option_choice(const struct option_value *value, void *field)
{
	size_t index;

	return find_choice(value, &index) && store(value->spec, index, field);
}

bool option_bit(const struct option_value *value, void *field)
{
	size_t index;

	if (!find_choice(value, &index))
		return false;
	*(u32 *)field = (value->spec->flags & OPTION_IS_SET ? *(u32 *)field : 0) | 1U << index;
	return true;
}

bool option_name(const struct option_value *value, void *field)
{
	size_t index;

	if (!find_choice(value, &index))
		return false;
	*(const char **)field = option_choice_at(value->spec, index);
	return true;
}

/* It frees the words. */
static char *join(word_list *words, const char *last_joint)
{
	struct buffer text = {0};

	vec_for_each(word, words) {
		buffer_text(&text, !text.size ? "" : word == vec_last(words) ? last_joint : ", ");
		buffer_text(&text, *word);
		free(*word);
	}
	vec_deinit(words);
	return buffer_string(&text);
}

char *list_choices(const struct option_spec *spec, const char *last_joint)
{
	word_list words = {0};

	for (size_t i = 0; option_choice_at(spec, i); i++)
		vec_push(&words, xstrdup(option_choice_at(spec, i)));
	return join(&words, last_joint);
}

#define for_each_ranked(feature)                        \
	for (int rank = 0; rank < MAX_FEATURES; rank++) \
		for_each_feature(feature)               \
			if ((feature)->options && (feature)->options->rank == rank)

char *list_options(u32 flags, bool with_arguments)
{
	word_list words = {0};

	for_each_ranked(feature) {
		for (const struct option_spec *spec = feature->options->specs; spec->name; spec++) {
			bool has_argument = with_arguments && spec->argument && !spec->bare;

			if (spec->flags & flags)
				vec_push(&words, xasprintf(has_argument ? "--%s %s" : "--%s",
							   spec->name, spec->argument));
		}
	}
	return join(&words, " or ");
}

char *list_spans(void)
{
	word_list words = {0};

	for_each_ranked(feature)
		if (feature->options->spans)
			vec_push(&words, xstrdup(feature->options->spans));
	return join(&words, " and ");
}
