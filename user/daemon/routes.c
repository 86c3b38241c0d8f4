#include "daemon/routes.h"

#include "base/text.h"
#include "daemon/metrics.h"
#include "daemon/pages.h"
#include "options/options.h"
#include "os/clock.h"
#include "output/format.h"
#include "pipeline/replay.h"

#define BAD_REQUEST 400
#define NOT_FOUND 404
#define UNAVAILABLE 503
#define USUAL_RANGE (900 * NS_PER_SECOND)
#define PLAIN_TEXT "text/plain; charset=utf-8"
#define HTML "text/html; charset=utf-8"
#define JSON "application/json"
#define BINARY "application/octet-stream"

void refuse(struct request *request, unsigned status, const char *why)
{
	request->status = status;
	request->content_type = PLAIN_TEXT;
	text_print(request->file->stream, why);
	fputc('\n', request->file->stream);
}

static bool resolve_ranges(struct options *query, enum option_place place, struct error *error)
{
	struct time_range *before = &query->ranges[BEFORE];
	struct selection range = selection_of_side(query, BEFORE);

	if (place == IN_HTTP_DIFF && (!before->from.kind || !query->ranges[AFTER].from.kind))
		return error_set(error, "a comparison needs before_from and after_from");
	if (place == IN_HTTP_DIFF && !before->to.kind)
		before->to = query->ranges[AFTER].from;
	if (!range.from.kind && range.to.kind != MOMENT_FROM_START) {
		u64 end = range.to.kind ? range.to.ns : unix_now();

		before->from = (struct moment){MOMENT_UNIX, end - min_u64(end, USUAL_RANGE)};
	}
	return true;
}

/* NULL if it has refused the request. A single range of time is the one BEFORE. */
static struct options *read_query(struct request *request, enum option_place place)
{
	settings list = {0};
	struct error error = {0};

	vec_for_each(parameter, &request->parameters) {
		auto_free char *name = option_name_as_typed(parameter->key);

		settings_add(&list, name, parameter->value, NULL);
		if (!find_option(name, place, NULL))
			error_set(&error, "'%s=%s' is not known here; see /", parameter->key,
				  parameter->value);
	}

	struct options *query = *error.message ? NULL : options_create(place, &list, NULL, &error);

	settings_deinit(&list);
	if (query && resolve_ranges(query, place, &error))
		return query;
	options_destroy(query);
	refuse(request, BAD_REQUEST, error.message);
	return NULL;
}

static bool load(struct request *request, const struct options *query, enum side side,
		 struct stream *stream)
{
	struct selection selection = selection_of_side(query, side);
	struct error error;

	selection.max_memory = request->options->max_memory;
	if (replay(&(struct replay_request){&request->options->directory, 1, &selection,
					    .is_side_of_diff = query->ranges[AFTER].from.kind},
		   stream, &error) &&
	    stream_finish(stream, &error))
		return true;
	refuse(request, NOT_FOUND, error.message);
	return false;
}

/* Without a format, it is the summary. */
static void answer_range(struct request *request, const char *format)
{
	struct options *query = read_query(request, IN_HTTP_REPORT);
	struct stream stream;

	if (!query)
		return;

	struct export_request export = {request->file, &stream.results, &query->output.view};

	stream_init(&stream);
	stream.results.type = weight_type_named(query->output.type);
	if (format)
		stream_add_sink(&stream, export_create(output_format_named(format), &export));
	if (load(request, query, BEFORE, &stream) && !format)
		print_summary_as("json", request->file->stream, &stream.results,
				 &query->output.view, 0);
	stream_deinit(&stream);
	options_destroy(query);
}

static void answer_report(struct request *request)
{
	request->has_scripts = true;
	answer_range(request, "html");
}

static void answer_pprof(struct request *request)
{
	answer_range(request, "pprof");
	request->disposition =
		request->status < BAD_REQUEST ? "attachment; filename=\"profile.pb.gz\"" : NULL;
}

static void answer_summary(struct request *request)
{
	answer_range(request, NULL);
}

static void compare(struct request *request, const struct options *query,
		    const struct stream streams[SIDE_COUNT])
{
	FILE *out = request->file->stream;
	struct diff_layout layout = {query->output.view.top};
	struct caption names[SIDE_COUNT];
	struct diff_input inputs[SIDE_COUNT];
	struct error error;
	struct diff diff;

	for (enum side side = 0; side < SIDE_COUNT; side++) {
		names[side] = format_utc(streams[side].results.run.start_time);
		inputs[side] = (struct diff_input){names[side].text, &streams[side].results};
	}
	if (!diff_init(&diff, inputs, query->diff, &error)) {
		refuse(request, NOT_FOUND, error.message);
	} else if (!strcmp(query->output.summary_format, "json")) {
		request->content_type = JSON;
		print_diff_json(out, &diff, layout);
	} else if (!strcmp(query->output.summary_format, "svg")) {
		request->content_type = "image/svg+xml";
		print_diff_svg(out, &diff, layout);
	} else {
		print_diff_page(out, &diff, layout);
	}
	diff_deinit(&diff);
}

static void answer_diff(struct request *request)
{
	struct options *query = read_query(request, IN_HTTP_DIFF);
	struct stream streams[SIDE_COUNT];

	stream_init(&streams[BEFORE]);
	stream_init(&streams[AFTER]);
	streams[BEFORE].results.type = weight_type_named(query ? query->output.type : NULL);
	if (query && load(request, query, BEFORE, &streams[BEFORE])) {
		streams[AFTER].results.type = results_weight(&streams[BEFORE].results);
		if (load(request, query, AFTER, &streams[AFTER]))
			compare(request, query, streams);
	}
	stream_deinit(&streams[BEFORE]);
	stream_deinit(&streams[AFTER]);
	options_destroy(query);
}

static void answer_index(struct request *request)
{
	print_index_page(request->file->stream, request->options->directory, request->stats);
}

static void answer_health(struct request *request)
{
	auto_buffer struct buffer reason = {0};
	bool is_brief = request->is_unauthorized;

	if (stats_is_healthy(request->stats, &reason))
		fprintf(request->file->stream, "%s\n",
			is_brief ? "up" : daemon_phase_name(request->stats->phase));
	else
		refuse(request, UNAVAILABLE, is_brief ? "down" : buffer_string(&reason));
}

static void answer_metrics(struct request *request)
{
	print_metrics(request->file->stream, request->stats, request->options->metrics_top,
		      request->options->push_url);
}

const struct route *find_route(const char *path)
{
	static const struct route routes[] = {
		{"/", HTML, answer_index},
		{"/report", HTML, answer_report, true},
		{"/diff", HTML, answer_diff, true},
		{"/summary", JSON, answer_summary, true},
		{"/pprof", BINARY, answer_pprof, true},
		{"/debug/pprof/profile", BINARY, answer_pprof, true},
		{"/metrics", "text/plain; version=0.0.4; charset=utf-8", answer_metrics},
		{"/healthz", PLAIN_TEXT, answer_health, .is_public = true},
	};

	for (size_t i = 0; i < ARRAY_SIZE(routes); i++)
		if (!strcmp(routes[i].path, path))
			return &routes[i];
	return NULL;
}
