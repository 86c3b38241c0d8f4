#include "binary/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

#include "base/text.h"

#define MAX_MANGLED_SIZE 4096
#define MAX_DEMANGLED_SIZE (16 * KIB)
#define PLT_SUFFIX "@plt"

struct output {
	struct buffer *text;
	jmp_buf too_long;
};

/* Back-references let a short symbol grow exponentially, and there is no other way to stop it. */
static void append(const char *piece, size_t size, void *context)
{
	struct output *output = context;

	if (output->text->size + size > MAX_DEMANGLED_SIZE)
		longjmp(output->too_long, 1);
	buffer_append(output->text, piece, size);
}

static bool try_demangling(const char *symbol, struct buffer *text)
{
	struct output output = {.text = text};

	if (setjmp(output.too_long))
		return false;
	/* Rust's older mangling is valid C++ too, and would come out with its escapes and hash. */
	if (rust_demangle_callback(symbol, DMGL_NO_OPTS, append, &output))
		return true;
	text->size = 0;
	return cplus_demangle_v3_callback(symbol, DMGL_ANSI, append, &output);
}

static bool is_clone_suffix(const char *dot)
{
	static const char *const kinds[] = {"cold",	   "isra",     "constprop", "part",
					    "llvm",	   "lto_priv", "__uniq",    "localalias",
					    "specialized", "warm"};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (!starts_with(dot + 1, kinds[i]))
			continue;

		char next = dot[1 + strlen(kinds[i])];

		if (!next || next == '.')
			return true;
	}
	return false;
}

const char *demangle(const char *symbol, struct buffer *storage)
{
	size_t size = strnlen(symbol, MAX_MANGLED_SIZE);
	auto_free char *bare = must_exist(strndup(symbol, size));
	bool is_plt = ends_with(bare, PLT_SUFFIX);

	bare[strcspn(bare, "@")] = '\0';
	for (char *dot = strchr(bare, '.'); dot; dot = strchr(dot + 1, '.')) {
		if (dot != bare && is_clone_suffix(dot)) {
			*dot = '\0';
			break;
		}
	}
	storage->size = 0;
	if (*bare != '_' || !try_demangling(bare, storage)) {
		storage->size = 0;
		buffer_text(storage, *bare ? bare : symbol);
	}
	if (is_plt)
		buffer_text(storage, PLT_SUFFIX);
	return buffer_string(storage);
}
