#include "binary/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

#include "base/text.h"
#include "model/pattern.h"

#define MAX_MANGLED_SIZE 4096
#define PLT_SUFFIX "@plt"
#define RESOLVER_SUFFIX ".resolver"
/* What target_clones and its kin add for a CPU, besides ".avx2", ".arch_haswell" and the like. */
#define TARGET_SUFFIXES                                                                      \
	"default,ifunc,abm,adx,aes,bmi,bmi2,cmov,f16c,fma,fma4,gfni,lzcnt,mmx,movbe,pclmul," \
	"popcnt,sha,ssse3,vaes,vpclmulqdq,xop"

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

static bool try_demangling(const char *symbol, int options, struct buffer *text)
{
	struct output output = {.text = text};

	if (setjmp(output.too_long))
		return false;
	/* Rust's older mangling is valid C++ too, and would come out with its escapes and hash. */
	if (rust_demangle_callback(symbol, DMGL_NO_OPTS, append, &output))
		return true;
	text->size = 0;
	return cplus_demangle_v3_callback(symbol, DMGL_ANSI | options, append, &output);
}

static bool is_clone_suffix(const char *suffix)
{
	return starts_with(suffix, "avx") || starts_with(suffix, "sse") ||
	       starts_with(suffix, "arch_") || starts_with(suffix, "_M") ||
	       is_word_of(TARGET_SUFFIXES, suffix, "._") || is_word_of(CLONE_SUFFIXES, suffix, ".");
}

static const char *spell(const char *symbol, int options, struct buffer *storage)
{
	auto_free char *bare = xstrndup(symbol, MAX_DEMANGLED_SIZE);
	bool is_plt = ends_with(bare, PLT_SUFFIX);

	bare[strcspn(bare, "@")] = '\0';
	/* A name with a space was reconstructed by us, and a dot in it begins no suffix. */
	for (char *dot = strchr(bare, ' ') ? NULL : strchr(bare, '.'); dot;
	     dot = strchr(dot + 1, '.')) {
		if (dot != bare && is_clone_suffix(dot + 1)) {
			*dot = '\0';
			break;
		}
	}
	storage->size = 0;
	if (*bare != '_' || strlen(bare) > MAX_MANGLED_SIZE ||
	    !try_demangling(bare, options, storage)) {
		storage->size = 0;
		buffer_text(storage, *bare ? bare : symbol);
	} else if (!options && ends_with(bare, RESOLVER_SUFFIX)) {
		/* It picks one of the clones, and is none of them. */
		buffer_text(storage, RESOLVER_SUFFIX);
	}
	if (is_plt)
		buffer_text(storage, PLT_SUFFIX);
	return buffer_string(storage);
}

const char *demangle(const char *symbol, struct buffer *storage)
{
	return spell(symbol, DMGL_NO_OPTS, storage);
}

const char *demangle_with_parameters(const char *symbol, struct buffer *storage)
{
	return spell(symbol, DMGL_PARAMS | DMGL_RET_DROP, storage);
}
