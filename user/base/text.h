/* Text from targets and files, made safe to store and to show. */
#pragma once

#include "base/buffer.h"

#define ALPHANUMERICS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/* Appends at most `limit` bytes of whole characters, with U+FFFD for NUL and invalid UTF-8. */
void text_append_valid(struct buffer *out, const char *text, size_t size, size_t limit);

/* For a terminal or a line-based file: escapes control and bidi characters, as \x1b or \u202e. */
void text_append_printable(struct buffer *out, const char *text);
void text_print(FILE *out, const char *text);
/* As a JSON string, which is safe in a terminal too. */
void text_append_quoted(struct buffer *out, const char *text);
/* For an XML element or attribute, on one line. What XML cannot hold is shown as above. */
void text_append_xml(struct buffer *out, const char *text);
void text_print_xml(FILE *out, const char *text);

/* The number of characters in valid UTF-8. */
size_t text_length(const char *text);
/* In a path, or a name that begins with one, puts ".." for directories until it fits. */
void text_drop_directories(char *text, size_t length);
/* Shortens valid UTF-8 in place to `length` (5 or more): directories first, then the middle. */
void text_shorten(char *text, size_t length);

/* The size of text that has been cut, less a last character that is no longer whole. */
size_t text_whole_characters(struct bytes text);
/* Takes the white space off both ends, in place. */
char *text_trim(char *text);
/* Whether a list that commas separate holds the word. */
bool is_listed(const char *list, const char *word);
/* The same for the start of `text`, up to any of the separators. */
bool is_word_of(const char *list, const char *text, const char *separators);

/* A word that a shell reads back as `text`. The caller frees it. */
char *shell_quote(const char *text);

#define MAX_COMPARED 128 /* bytes */
/* SIZE_MAX if they are far apart. Swapping two neighbours counts as one edit, and case as none. */
size_t count_edits(const char *a, const char *b);

void text_append_hex(struct buffer *out, struct bytes data);

static inline bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

/* `prefixes` is ended by NULL, and may be NULL. */
bool starts_with_any(const char *text, const char *const *prefixes);
bool ends_with(const char *text, const char *suffix);
/* What follows the last slash. */
const char *path_basename(const char *path);
/* The rest of a path that is `directory` or lies below it: "", or from a slash on. Else NULL. */
const char *path_below(const char *path, const char *directory);
/* Whether it is 64 hex digits, as most runtimes' container IDs are. */
bool is_hex_id(const char *text);
