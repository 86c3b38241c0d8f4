#include "daemon/pages.h"

#include <sys/utsname.h>

#include "base/embed.h"
#include "base/text.h"
#include "os/clock.h"
#include "recording/archive.h"

#define WEIGHTS "<!-- weights -->"

EMBED(daemon_head, "user/daemon", "head.html");
EMBED(daemon_forms, "user/daemon", "forms.html");

static void print_local_time(FILE *out, u64 unix_ns)
{
	time_t seconds = (time_t)(unix_ns / NS_PER_SECOND);
	struct tm local;
	char text[64];

	strftime(text, sizeof(text), "%F %T %Z", localtime_r(&seconds, &local));
	text_print_xml(out, text);
}

void print_index_page(FILE *out, const char *directory, const struct daemon_stats *stats)
{
	auto_buffer struct buffer trouble = {0};
	struct utsname system = {0};
	struct archive archive;
	u64 size = 0, start = 0;

	uname(&system);
	archive_init(&archive, directory, NULL);
	vec_for_each(file, &archive.files) {
		size += file->size;
		start = start ?: file->start;
	}
	archive_deinit(&archive);

	fprintf(out, "%s<h1>profbpf on ", daemon_head);
	text_print_xml(out, system.nodename);
	fprintf(out, "</h1>\n<p id=\"status\">The daemon is %s", daemon_phase_name(stats->phase));
	if (!stats_is_healthy(stats, &trouble)) {
		fputs(", and not well: ", out);
		text_print_xml(out, buffer_string(&trouble));
	}
	fprintf(out, ". It has %s of recordings, since ", format_size(size).text);
	print_local_time(out, start ?: stats->started_at);
	fputs(". The time here is ", out);
	print_local_time(out, unix_now());
	fputs(".</p>\n", out);
	for (const char *at = daemon_forms, *list; *at; at = list + (*list ? strlen(WEIGHTS) : 0)) {
		list = strstr(at, WEIGHTS) ?: strchr(at, '\0');
		fwrite(at, 1, list - at, out);
		for (const struct weight_type **type = weight_types; *list && *type; type++)
			fprintf(out, "<option value=\"%s\">%s\n", (*type)->key, (*type)->title);
	}
}

/* The caller frees it. */
static char *print_to_text(void (*print)(FILE *, const struct diff *, struct diff_layout),
			   const struct diff *diff, struct diff_layout layout)
{
	char *text;
	size_t size;
	FILE *stream = must_exist(open_memstream(&text, &size));

	print(stream, diff, layout);
	fclose(stream);
	return text;
}

void print_diff_page(FILE *out, const struct diff *diff, struct diff_layout layout)
{
	auto_free char *table = print_to_text(print_diff_table, diff, layout);
	auto_free char *picture = print_to_text(print_diff_svg, diff, layout);

	fprintf(out, "%s<h1><a href=\"./\">profbpf</a>: what changed</h1>\n<pre>", daemon_head);
	for (char *rest = table; rest; fputc('\n', out))
		text_print_xml(out, strsep(&rest, "\n"));
	fprintf(out, "</pre>\n%s", strstr(picture, "<svg") ?: "");
}
