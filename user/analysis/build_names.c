#include "analysis/build_names.h"

#include <ctype.h>

#include "base/text.h"
#include "model/pattern.h"

#define DIGITS "0123456789"
#define HEX_DIGITS "0123456789abcdef"
#define MIN_HASH_SIZE 7 /* as Git shortens them */
#define RUST_HASH_SIZE 16

/* "1", "v2", "13rc1" or "3f9ac01". */
static bool is_version(const char *word, size_t size)
{
	return isdigit((u8)word[*word == 'v']) ||
	       (size >= MIN_HASH_SIZE && strspn(word, HEX_DIGITS) >= size);
}

void append_module_stem(struct buffer *out, const char *name)
{
	size_t size = strcspn(name, "-_.");

	buffer_append(out, name, size);
	for (name += size; *name; name += size) {
		size = 1 + strcspn(name + 1, "-_.");
		if (!is_version(name + 1, size - 1))
			buffer_append(out, name, size);
	}
}

/* Only numbers and other suffixes may follow: os.part.Read is a name. */
static bool is_clone_suffix(const char *dot)
{
	const char *rest = strchrnul(dot + 1, '.');

	return is_word_of(CLONE_SUFFIXES, dot + 1, ".") &&
	       (!*rest || isdigit((u8)rest[1]) || is_clone_suffix(rest));
}

/* How much to leave out here, of the `name` that `at` is in. */
static size_t added_size(const char *name, const char *at)
{
	if (at == name)
		return 0;
	if ((*at == '.' && is_clone_suffix(at)) || starts_with(at, " [clone "))
		return strlen(at);
	/* GCC numbers static functions. A name with a package, such as pkg.init.0, is not one. */
	if (*at == '.' && at[1] && !at[1 + strspn(at + 1, DIGITS)] && strchr(name, '.') == at)
		return strlen(at);
	if (starts_with(at, "::h") && strspn(at + 3, HEX_DIGITS) == RUST_HASH_SIZE)
		return 3 + RUST_HASH_SIZE;

	/* A crate in Rust's newer mangling, as in std[e28293b1aa0f68bd]::rt. */
	size_t hash = *at == '[' ? strspn(at + 1, HEX_DIGITS) : 0;

	return hash >= MIN_HASH_SIZE && starts_with(at + 1 + hash, "]::") ? hash + 2 : 0;
}

void append_function_stem(struct buffer *out, const char *name)
{
	for (const char *at = name; *at;) {
		size_t added = added_size(name, at);

		if (!added)
			buffer_append(out, at, 1);
		at += added ?: 1;
	}
}

const char *offset_in_name(const char *name)
{
	/* Other tools give a bare address. */
	const char *plus = strrchr(name, '+'), *number = plus ? plus + 1 : name;

	if (!starts_with(number, "0x") || !number[2] || number[2 + strspn(number + 2, HEX_DIGITS)])
		return NULL;
	return plus ?: name;
}
