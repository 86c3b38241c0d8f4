#include "cli/inputs.h"

#include "os/clock.h"
#include "recording/archive.h"

#define BAR_WIDTH 30

static void add_recordings(struct audience *audience, const char *directory)
{
	SCOPED(archive) archive;

	archive_init(&archive, directory, NULL);
	for (size_t i = 0; i < archive.files.count; i++) {
		auto_free char *path = archive_path(&archive, i);

		audience_add_file(audience, path);
	}
}

struct audience audience_of_inputs(const char *const *paths, size_t count)
{
	struct audience audience = {0};

	for (size_t i = 0; i < count; i++) {
		audience_add_file(&audience, paths[i]);
		if (is_directory(paths[i]))
			add_recordings(&audience, paths[i]);
	}
	return audience;
}

static void draw_bar(void *context, u64 done, u64 total)
{
	struct status_line *line = context;
	char bar[BAR_WIDTH + 1] = {0};

	if (!total || !status_line_is_due(line))
		return;
	done = min_u64(done, total);
	memset(bar, ' ', BAR_WIDTH);
	memset(bar, '=', done * BAR_WIDTH / total);
	status_line_draw(line, "Reading [%s] %" PRIu64 "%% of %s", bar, done * 100 / total,
			 format_size(total).text);
}

bool load_request(struct replay_request request, struct stream *stream, struct error *error)
{
	struct status_line line = {.drawn_at = monotonic_now()}; /* a short read shows no bar */
	const struct selection *selection = request.selection;

	request.progress = (struct progress){draw_bar, &line};

	bool succeeded = replay(&request, stream, error);

	status_line_clear(&line);
	if (succeeded && results_are_empty(&stream->results) && selection_narrows(selection)) {
		auto_free char *conditions = selection_describe(selection);
		bool has_range = selection->from.kind || selection->to.kind;

		say("No samples match%s%s%s; %s", *conditions ? " " : "", conditions,
		    has_range ? " in that range of time" : "",
		    *conditions ? "see what there is with --group-by KEY, or --view functions"
				: "widen it");
	}
	return succeeded;
}
