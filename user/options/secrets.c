#include "options/secrets.h"

#include <ctype.h>

#include "base/log.h"
#include "base/text.h"
#include "os/input_file.h"
#include "os/permissions.h"

#define MIN_TOKEN_SIZE 12

static bool is_visible_ascii(const char *text, const char *also)
{
	while (*text && (isgraph((u8)*text) || strchr(also, *text)))
		text++;
	return !*text;
}

char *read_token(const char *path, struct error *error)
{
	auto_buffer struct buffer storage = {0};
	char *token = read_text_file(path, &storage, error);

	if (!token)
		return NULL;
	token = text_trim(token);
	if (strlen(token) >= MIN_TOKEN_SIZE && is_visible_ascii(token, ""))
		return xstrdup(token);
	error_set(error,
		  "%s must hold only the token, of %d or more ASCII characters and no spaces; "
		  "'openssl rand -hex 16' makes one",
		  path, MIN_TOKEN_SIZE);
	return NULL;
}

void warn_if_exposed(const char *path)
{
	if (path && is_readable_by_anyone(path))
		log_notice("Warning: any user can read the secret in %s; run chmod o-r on it",
			   path);
}

bool read_headers(const char *path, struct buffer *headers, struct error *error)
{
	auto_buffer struct buffer storage = {0};
	char *rest = read_text_file(path, &storage, error);

	if (!rest)
		return false;
	for (unsigned number = 1; rest; number++) {
		char *line = text_trim(strsep(&rest, "\n"));
		char *end = line + strspn(line, ALPHANUMERICS "-_");
		char *sign = end + strspn(end, " \t");

		if (!*line || *line == '#')
			continue;
		if (end == line || *sign != ':' || !*text_trim(sign + 1) ||
		    !is_visible_ascii(sign, " \t"))
			return error_set(error,
					 "%s, line %u: expected a header such as 'Authorization: "
					 "Bearer TOKEN', in ASCII",
					 path, number);
		buffer_format(headers, "%.*s: %s", (int)(end - line), line, text_trim(sign + 1));
		buffer_append(headers, "", 1);
	}
	return true;
}
