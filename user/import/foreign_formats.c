/* Other profilers' formats that we do not read, so that a refusal can say what to do instead. */
#include <regex.h>

#include "import/import.h"
#include "model/language.h"
#include "model/runtime.h"

#define REFUSAL(format) "this is " format ", which profbpf does not read; %s"
#define MAGIC(bytes) bytes, sizeof(bytes) - 1
#define FOLD_WITH(script) "convert it with FlameGraph's '" script " FILE >stacks.folded'"
#define RECORD_INSTEAD "run 'sudo profbpf -- COMMAND' instead"
#define HAS_NO_STACKS "it holds no whole stacks to convert, so " RECORD_INSTEAD
#define IS_OF_MEMORY \
	"only CPU profiles are imported, so run 'sudo profbpf --alloc -- COMMAND' instead"
#define GPERFTOOLS                                                                        \
	"a gperftools CPU profile", "convert it with 'go tool pprof -proto PROGRAM FILE " \
				    ">cpu.pb.gz'"
#define CPROFILE "a profile of Python's cProfile", HAS_NO_STACKS

static const struct {
	const char *magic;
	size_t size;
	const char *name, *advice;
} binary_formats[] = {
	/* Its header is the words 0, 3 and 0, in the machine's size and order. */
	{MAGIC("\0\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"), GPERFTOOLS},
	{MAGIC("\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0\0"), GPERFTOOLS},
	{MAGIC("\0\0\0\0\3\0\0\0\0\0\0\0"), GPERFTOOLS},
	{MAGIC("\0\0\0\0\0\0\0\3\0\0\0\0"), GPERFTOOLS},
	{MAGIC("PERFILE2"), "a perf.data file",
	 "convert it with 'perf script -i FILE | stackcollapse-perf.pl >stacks.folded', which uses "
	 "FlameGraph's script"},
	{MAGIC("FLR\0"), "a Java Flight Recorder file",
	 "convert it with async-profiler's 'jfrconv -o collapsed FILE stacks.folded'"},
	{MAGIC("gmon\1\0\0\0"), "a gprof profile", HAS_NO_STACKS},
	/* A marshalled dictionary whose first key is a tuple of three. */
	{MAGIC("{)\3"), CPROFILE},
	{MAGIC("{\xa9\3"), CPROFILE},
	{MAGIC("\xfb)\3"), CPROFILE},
	{MAGIC("\xfb\xa9\3"), CPROFILE},
};

/* The first that matches counts. A pattern may match at any line. */
static const struct {
	const char *pattern, *name, *advice;
} text_formats[] = {
	{"^heap profile: .* @ ", "a gperftools heap profile", IS_OF_MEMORY},
	{"^heap_v2/[0-9]", "a jemalloc heap profile", IS_OF_MEMORY},
	{"^time_unit: ", "a Massif heap profile", IS_OF_MEMORY},
	{"^# callgrind format|^events: [A-Z]", "a Callgrind or Cachegrind profile", HAS_NO_STACKS},
	{"^# (Total Lost Samples|Samples: .* of event)", "the text of 'perf report'",
	 "give 'perf script | stackcollapse-perf.pl' instead, which uses FlameGraph's script"},
	{"^# captured on|^[^;]* [0-9]+\\.[0-9]{6,9}: [^;]*[a-zA-Z]:( |\r?$)",
	 "the text of 'perf script'", FOLD_WITH("stackcollapse-perf.pl")},
	{"^@[A-Za-z0-9_]*\\[([^]]*, ?)?\r?$", "bpftrace's stacks",
	 FOLD_WITH("stackcollapse-bpftrace.pl")},
	{"^ +[^ ;]+`[^ ;]+$", "DTrace's stacks", FOLD_WITH("stackcollapse.pl")},
	{"^    - +.* \\([0-9]+\\)\r?$", "the stacks of a BCC tool",
	 "run that with -f, to fold them"},
	{"^Full thread dump ", "a Java thread dump", FOLD_WITH("stackcollapse-jstack.pl")},
	{"^v8-version,", "a V8 log", RECORD_INSTEAD},
	{"\"callFrame\" *:", "a V8 .cpuprofile", RECORD_INSTEAD},
	{"speedscope\\.app/file-format", "a speedscope profile",
	 "have its profiler write folded stacks, as 'py-spy record --format raw' does"},
	{"\"preprocessedProfileVersion\" *:", "a Firefox profile", RECORD_INSTEAD},
	{"\"traceEvents\" *:|^\\[? *\\{.*\"ph\" *:", "a Chrome trace in JSON",
	 "convert it with FlameGraph's stackcollapse-chrome-tracing.py"},
};

bool refuse_foreign_binary(struct bytes start, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(binary_formats); i++)
		if (bytes_start_with(start, binary_formats[i].magic, binary_formats[i].size))
			return error_set(error, REFUSAL("%s"), binary_formats[i].name,
					 binary_formats[i].advice);
	return true;
}

static bool has_match(const char *pattern, const char *text)
{
	regex_t compiled;

	if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB))
		return false;

	bool matches = !regexec(&compiled, text, 0, NULL, 0);

	regfree(&compiled);
	return matches;
}

bool refuse_foreign_text(const char *start, struct error *error)
{
	for_each_runtime(runtime) {
		const struct language_facts *language = runtime->language;

		if (language && language->memory_profile_pattern &&
		    has_match(language->memory_profile_pattern, start))
			return error_set(error, REFUSAL("a heap profile of %s's, as text"),
					 language->name, IS_OF_MEMORY);
	}
	for (size_t i = 0; i < ARRAY_SIZE(text_formats); i++)
		if (has_match(text_formats[i].pattern, start))
			return error_set(error, REFUSAL("%s"), text_formats[i].name,
					 text_formats[i].advice);
	return true;
}
