#include "output/export.h"

#include <strings.h>

#include "analysis/grouped_stacks.h"
#include "recording/writer.h"

static struct sink *create_recording(const struct export_request *request)
{
	struct results *results = request->results;

	return recording_writer_create(request->file, &results->catalog, &results->run,
				       &results->tasks);
}

const struct export_format export_formats[] = {
	{"pbpf", {".pbpf"}, .create_sink = create_recording, .holds_calls = true},
	{"pprof", {".pb.gz", ".pprof"}, .write = write_pprof},
	{"folded", {".folded"}, .write = write_folded, .groups_stacks = true},
	{"html", {".html", ".htm"}, .create_sink = create_html_report},
	{"svg", {".svg"}, .write = write_svg, .groups_stacks = true},
	{"trace", {".json"}, .create_sink = create_chrome_trace, .holds_calls = true},
	{"sqlite", {".sqlite"}, .create_sink = create_sqlite_export, .holds_calls = true},
	{0},
};

const struct export_format *export_format_named(const char *name)
{
	for (const struct export_format *format = export_formats; format->name; format++)
		if (!strcasecmp(format->name, name))
			return format;
	return NULL;
}

const struct export_format *export_format_for_path(const char *path)
{
	size_t size = strlen(path);

	for (const struct export_format *format = export_formats; format->name; format++)
		for (const char *const *ending = format->endings; *ending; ending++)
			if (size >= strlen(*ending) &&
			    !strcasecmp(path + size - strlen(*ending), *ending))
				return format;
	return NULL;
}

struct final_export {
	struct sink sink;
	const struct export_format *format;
	struct export_request request;
	struct stack_grouper grouper;
};

/* Each group has copies of its stacks. Made as events come, they count towards the memory cap. */
static bool group_stack(struct sink *sink, const struct event *event, struct error *error)
{
	struct final_export *export = container_of(sink, struct final_export, sink);
	struct results *results = export->request.results;
	enum profile_type type = results_type(results);
	bool is_of_memory = type_is_of_memory(type);

	if (!results->max_memory ||
	    !(is_of_memory ? event->kind == EVENT_ALLOCATION : event_has_stack(event)))
		return true;

	struct profile_entry entry =
		profile_entry_of(event, tasks_thread_of(&results->tasks, event));

	if (is_of_memory || weigh_event(type, &results->catalog, event, entry.thread, &entry))
		stack_grouper_move(&export->grouper, &entry);
	return true;
}

static bool finish(struct sink *sink, struct error *error)
{
	struct final_export *export = container_of(sink, struct final_export, sink);

	return export->format->write(&export->request, error) &&
	       output_file_finish(export->request.file, error);
}

static void destroy(struct sink *sink)
{
	struct final_export *export = container_of(sink, struct final_export, sink);

	stack_grouper_deinit(&export->grouper);
	free(export);
}

struct sink *export_create(const struct export_format *format, const struct export_request *request)
{
	if (format->create_sink)
		return format->create_sink(request);

	struct final_export *export = NEW(struct final_export);

	*export = (struct final_export){{.finish = finish, .destroy = destroy},
					format,
					*request,
					{request->results, request->options->group_by}};
	if (format->groups_stacks && request->options->group_by)
		export->sink.take = group_stack;
	return &export->sink;
}
