#include "daemon/routes.h"

#include "base/text.h"
#include "daemon/metrics.h"
#include "daemon/pages.h"
#include "os/clock.h"
#include "output/export.h"
#include "output/summary_formats.h"
#include "pipeline/replay.h"

#define BAD_REQUEST 400
#define NOT_FOUND 404
#define UNAVAILABLE 503
#define USUAL_RANGE (900 * NS_PER_SECOND)
#define PLAIN_TEXT "text/plain; charset=utf-8"
#define HTML "text/html; charset=utf-8"

/* What a request asks of the recordings. */
struct query {
	struct selection selection;			/* without its range */
	struct moment from[SIDE_COUNT], to[SIDE_COUNT]; /* a single range is the one BEFORE */
	enum profile_type type;
	struct view_options view;
	const char *format, *per;
	bool compares;
};

void refuse(struct request *request, unsigned status, const char *why)
{
	request->status = status;
	request->content_type = PLAIN_TEXT;
	text_print(output_file_stream(request->file), why);
	fputc('\n', output_file_stream(request->file));
}

static bool read_time(struct query *query, struct parameter given, struct error *error)
{
	enum side side = starts_with(given.key, "after") ? AFTER : BEFORE;
	auto_free char *text = xstrdup(given.value);

	return parse_moment(text_trim(text), unix_now(),
			    ends_with(given.key, "from") ? &query->from[side] : &query->to[side]) ||
	       error_set(error,
			 "%s takes a time such as -15m, 03:10 or 2025-01-31T03:10:00Z, not '%s'",
			 given.key, given.value);
}

static bool read_type(struct query *query, const char *name, struct error *error)
{
	for (query->type = PROFILE_CPU; query->type < PROFILE_TYPE_LIMIT; query->type++)
		if (!strcmp(profile_type_names[query->type].key, name))
			return true;
	return error_set(error,
			 "type takes cpu, off_cpu, wall, alloc_space, alloc_objects, inuse_space "
			 "or inuse_objects, not '%s'",
			 name);
}

static bool read_label(struct query *query, const char *pair, struct error *error)
{
	auto_free char *key = must_exist(strndup(pair, strcspn(pair, "=")));

	if (!*key || !pair[strlen(key)])
		return error_set(error, "label takes KEY=VALUE, not '%s'", pair);
	selection_require(&query->selection, key, pair + strlen(key) + 1, false);
	return true;
}

static bool read_parameter(struct query *query, struct parameter given, bool compares,
			   struct error *error)
{
	u64 number = 0;

	if (is_listed(compares ? "before_from,before_to,after_from,after_to" : "from,to",
		      given.key))
		return read_time(query, given, error);
	if (!strcmp(given.key, "type"))
		return read_type(query, given.value, error);
	if (!strcmp(given.key, "label"))
		return read_label(query, given.value, error);
	if (is_listed("seconds,top", given.key) &&
	    !parse_number(given.value, 1, INT32_MAX, &number))
		return error_set(error, "%s takes a whole number, 1 or more, not '%s'", given.key,
				 given.value);
	if (!strcmp(given.key, "seconds"))
		query->from[BEFORE] = (struct moment){
			MOMENT_UNIX, unix_now() - min_u64(unix_now(), number * NS_PER_SECOND)};
	else if (!strcmp(given.key, "top"))
		query->view.top = number;
	else if (!strcmp(given.key, "process"))
		selection_require(&query->selection, "@comm", given.value, true);
	else if (!strcmp(given.key, "container"))
		selection_require(&query->selection, "@container", given.value, true);
	else if (!strcmp(given.key, "function"))
		vec_push(&query->selection.functions, given.value);
	else if (!strcmp(given.key, "group_by"))
		query->view.group_by = given.value;
	else if (compares && !strcmp(given.key, "per"))
		query->per = given.value;
	else if (compares && !strcmp(given.key, "format") &&
		 is_listed("html,json,svg", given.value))
		query->format = given.value;
	else
		return error_set(error, "'%s=%s' is not known here; see /", given.key, given.value);
	return true;
}

/* Call selection_deinit() even if this refuses. */
static bool read_query(struct request *request, struct query *query, bool compares)
{
	struct error error;

	*query = (struct query){.view.functions = &query->selection.functions,
				.format = "html",
				.compares = compares};
	vec_for_each(parameter, &request->parameters) {
		if (!read_parameter(query, *parameter, compares, &error)) {
			refuse(request, BAD_REQUEST, error.message);
			return false;
		}
	}
	if (compares && (!query->from[BEFORE].kind || !query->from[AFTER].kind)) {
		refuse(request, BAD_REQUEST, "a comparison needs before_from and after_from");
		return false;
	}
	if (compares && !query->to[BEFORE].kind)
		query->to[BEFORE] = query->from[AFTER];
	if (!query->from[BEFORE].kind && query->to[BEFORE].kind != MOMENT_FROM_START) {
		u64 end = query->to[BEFORE].kind ? query->to[BEFORE].ns : unix_now();

		query->from[BEFORE] = (struct moment){MOMENT_UNIX, end - min_u64(end, USUAL_RANGE)};
	}
	return true;
}

static bool load(struct request *request, const struct query *query, enum side side,
		 struct stream *stream)
{
	struct selection selection = query->selection;
	struct error error;

	selection.from = query->from[side];
	selection.to = query->to[side];
	selection.max_memory = request->options->max_memory;
	stream->results.type = query->type;
	if (replay(&(struct replay_request){&request->options->directory, 1, &selection,
					    .is_side_of_diff = query->compares},
		   stream, &error) &&
	    stream_finish(stream, &error))
		return true;
	refuse(request, NOT_FOUND, error.message);
	return false;
}

/* Without a format, it is the summary. */
static void answer_range(struct request *request, const char *format)
{
	struct stream stream;
	struct query query;
	struct summary summary;

	stream_init(&stream);
	if (read_query(request, &query, false)) {
		if (format)
			stream_add_sink(&stream,
					export_create(export_format_named(format),
						      &(struct export_request){request->file,
									       &stream.results,
									       &query.view}));
		if (load(request, &query, BEFORE, &stream) && !format) {
			summary_init(&summary, &stream.results, &query.view);
			print_summary_json(output_file_stream(request->file), &summary, 0);
			summary_deinit(&summary);
		}
	}
	stream_deinit(&stream);
	selection_deinit(&query.selection);
}

static void answer_report(struct request *request)
{
	request->content_type = HTML;
	request->has_scripts = true;
	answer_range(request, "html");
}

static void answer_pprof(struct request *request)
{
	request->content_type = "application/octet-stream";
	answer_range(request, "pprof");
	request->disposition =
		request->status < BAD_REQUEST ? "attachment; filename=\"profile.pb.gz\"" : NULL;
}

static void answer_summary(struct request *request)
{
	request->content_type = "application/json";
	answer_range(request, NULL);
}

static void compare(struct request *request, const struct query *query,
		    const struct stream streams[SIDE_COUNT])
{
	FILE *out = output_file_stream(request->file);
	struct diff_layout layout = {query->view.top};
	struct label names[SIDE_COUNT];
	struct diff_input inputs[SIDE_COUNT];
	struct error error;
	struct diff diff;

	for (enum side side = 0; side < SIDE_COUNT; side++) {
		names[side] = format_utc(streams[side].results.run.start_time);
		inputs[side] = (struct diff_input){names[side].text, &streams[side].results};
	}
	if (!diff_init(&diff, inputs, (struct diff_options){NORMALIZE_DEFAULT, .per = query->per},
		       &error)) {
		refuse(request, NOT_FOUND, error.message);
	} else if (!strcmp(query->format, "json")) {
		request->content_type = "application/json";
		print_diff_json(out, &diff, layout);
	} else if (!strcmp(query->format, "svg")) {
		request->content_type = "image/svg+xml";
		print_diff_svg(out, &diff, layout);
	} else {
		request->content_type = HTML;
		print_diff_page(out, &diff, layout);
	}
	diff_deinit(&diff);
}

static void answer_diff(struct request *request)
{
	struct stream streams[SIDE_COUNT];
	struct query query;

	stream_init(&streams[BEFORE]);
	stream_init(&streams[AFTER]);
	if (read_query(request, &query, true) && load(request, &query, BEFORE, &streams[BEFORE])) {
		query.type = results_type(&streams[BEFORE].results);
		if (load(request, &query, AFTER, &streams[AFTER]))
			compare(request, &query, streams);
	}
	stream_deinit(&streams[BEFORE]);
	stream_deinit(&streams[AFTER]);
	selection_deinit(&query.selection);
}

static void answer_index(struct request *request)
{
	request->content_type = HTML;
	print_index_page(output_file_stream(request->file), request->options->directory,
			 request->board);
}

static void answer_health(struct request *request)
{
	auto_buffer struct buffer reason = {0};
	bool is_brief = request->is_from_stranger;

	request->content_type = PLAIN_TEXT;
	if (board_is_healthy(request->board, &reason))
		fprintf(output_file_stream(request->file), "%s\n",
			is_brief ? "up" : daemon_phase_name(request->board->phase));
	else
		refuse(request, UNAVAILABLE, is_brief ? "down" : buffer_string(&reason));
}

static void answer_metrics(struct request *request)
{
	request->content_type = "text/plain; version=0.0.4; charset=utf-8";
	print_metrics(output_file_stream(request->file), request->board,
		      request->options->metrics_top, request->options->push_url);
}

const struct route *find_route(const char *path)
{
	static const struct route routes[] = {
		{"/", answer_index},
		{"/report", answer_report, true},
		{"/diff", answer_diff, true},
		{"/summary", answer_summary, true},
		{"/pprof", answer_pprof, true},
		{"/debug/pprof/profile", answer_pprof, true},
		{"/metrics", answer_metrics},
		{"/healthz", answer_health, .is_open_to_strangers = true},
	};

	for (size_t i = 0; i < ARRAY_SIZE(routes); i++)
		if (!strcmp(routes[i].path, path))
			return &routes[i];
	return NULL;
}
