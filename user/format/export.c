#include "format/export.h"

#include <strings.h>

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
	{"folded", {".folded"}, .write = write_folded},
	{"html", {".html", ".htm"}, .create_sink = create_html_report},
	{"svg", {".svg"}, .write = write_svg},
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
};

static bool finish(struct sink *sink, struct error *error)
{
	struct final_export *export = container_of(sink, struct final_export, sink);

	return export->format->write(&export->request, error) &&
	       output_file_finish(export->request.file, error);
}

static void destroy(struct sink *sink)
{
	free(container_of(sink, struct final_export, sink));
}

struct sink *export_create(const struct export_format *format, const struct export_request *request)
{
	if (format->create_sink)
		return format->create_sink(request);

	struct final_export *export = NEW(struct final_export);

	*export = (struct final_export){{.finish = finish, .destroy = destroy}, format, *request};
	return &export->sink;
}
