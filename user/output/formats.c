/* The one place outside its folder that lists an output. */
#include "output/format.h"

#include <strings.h>

#include "analysis/label_groups.h"
#include "recording/writer.h"

static struct sink *create_recording(const struct export_request *request)
{
	struct results *results = request->results;

	return recording_writer_create(request->file, &results->catalog, &results->run,
				       &results->tasks);
}

static const struct output_format pbpf_format = {
	"pbpf", {".pbpf"}, .create_sink = create_recording, .holds_events = true};
extern const struct output_format table_format, json_format, csv_format, pprof_format,
	folded_format, html_format, svg_format, trace_format, sqlite_format;

/* In the order in which choices are listed. */
static const struct output_format *const formats[] = {
	&table_format,	&json_format, &csv_format, &pbpf_format,  &pprof_format,
	&folded_format, &html_format, &svg_format, &trace_format, &sqlite_format,
};

static bool serves(const struct output_format *format, enum output_use use)
{
	if (use == USE_EXPORT)
		return format->create_sink || format->write;
	return use == USE_SUMMARY ? !!format->print_summary : !!format->print_diff;
}

const struct output_format *output_format_at(enum output_use use, size_t index)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (serves(formats[i], use) && !index--)
			return formats[i];
	return NULL;
}

const struct output_format *output_format_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (!strcasecmp(formats[i]->name, name))
			return formats[i];
	return NULL;
}

const struct output_format *output_format_for_path(enum output_use use, const char *path)
{
	const struct output_format *format;
	size_t size = strlen(path);

	for (size_t i = 0; (format = output_format_at(use, i)); i++)
		for (const char *const *ending = format->endings; *ending; ending++)
			if (size >= strlen(*ending) &&
			    !strcasecmp(path + size - strlen(*ending), *ending))
				return format;
	return NULL;
}

char *list_endings(enum output_use use, bool at_length)
{
	const struct output_format *format;
	struct buffer list = {0};

	for (size_t i = 0; (format = output_format_at(use, i)); i++) {
		if (format->endings[0])
			buffer_format(&list, "%s%s", list.size ? ", " : "", format->endings[0]);
		if (at_length && format->endings[1] && !format->hint)
			buffer_format(&list, " or %s", format->endings[1]);
		if (at_length && format->hint)
			buffer_format(&list, " (%s)", format->hint);
	}
	return buffer_string(&list);
}

void print_summary_as(const char *name, FILE *out, const struct results *results,
		      const struct view_options *options, size_t width)
{
	struct summary summary;

	summary_init(&summary, results, options);
	output_format_named(name)->print_summary(out, &summary, width);
	summary_deinit(&summary);
}

struct final_export {
	struct sink sink;
	const struct output_format *format;
	struct export_request request;
	struct stack_grouper grouper;
};

/* Each group has copies of its stacks. Made as events come, they count towards the memory cap. */
static bool group_stack(struct sink *sink, const struct event *event, struct error *error)
{
	struct final_export *export = container_of(sink, struct final_export, sink);
	struct results *results = export->request.results;
	const struct weight_type *type = results_weight(results);
	struct profile_entry entry;

	if (results->max_memory && !event_is(event, ENDS_OBJECT) &&
	    (type->counts_of ?: type)->weigh(results, event, &entry))
		stack_grouper_move(&export->grouper, &entry);
	return true;
}

static bool finish(struct sink *sink, struct error *error)
{
	struct final_export *export = container_of(sink, struct final_export, sink);

	export->format->write(&export->request);
	return output_file_finish(export->request.file, error);
}

static void destroy(struct sink *sink)
{
	struct final_export *export = container_of(sink, struct final_export, sink);

	stack_grouper_deinit(&export->grouper);
	free(export);
}

struct sink *export_create(const struct output_format *format, const struct export_request *request)
{
	if (format->create_sink)
		return format->create_sink(request);

	struct final_export *export = NEW(struct final_export);

	*export = (struct final_export){{.finish = finish, .destroy = destroy},
					format,
					*request,
					{request->results, {request->options->group_by}}};
	if (format->groups_stacks && request->options->group_by)
		export->sink.take = group_stack;
	return &export->sink;
}
