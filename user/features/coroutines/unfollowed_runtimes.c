#include "features/coroutines/unfollowed_runtimes.h"

#include "base/text.h"
#include "binary/idioms.h"
#include "binary/pointers.h"
#include "model/pattern.h"
#include "planner/function_names.h"

#define FUTURES_LOCAL "the futures in futures' LocalPool and block_on"

/* Any one of the three signs gives it away. */
static const struct unfollowed {
	const char *what;
	const char *file;   /* a pattern for its name */
	const char *symbol; /* a part of a mangled name */
	const char *text;   /* in a stripped program: the path in one of its panics */
	bool is_followed_on_x86;
} unfollowed[] = {
	{"greenlets, as of gevent and eventlet,", "_greenlet.*"},
	{"JavaScript's async functions", "node"},
	{"JavaScript's async functions", "nodejs"},
	{"JavaScript's async functions", "libnode.so*"},
	{"Java's virtual threads and Kotlin's coroutines", "libjvm.so"},
	{".NET's tasks", "libcoreclr.so"},
	{"Erlang's processes", "beam.smp"},
	{"Ruby's fibers", "libruby*.so*"},
	{"Lua's coroutines", "liblua*.so*"},
	{"PyPy's coroutines", "libpypy*.so"},
	{"the tasks of smol and async-std", NULL, "10async_task3raw", "/async-task-"},
	{"the futures in smol's block_on", NULL, "8async_io6driver", "/async-io-"},
	{FUTURES_LOCAL, NULL, "16futures_executor10local_pool"},
	{FUTURES_LOCAL, NULL, "16futures_executor5enter"},
	{"the tasks of futures' ThreadPool", NULL, "16futures_executor11thread_pool"},
	{"the tasks of futures' executors", NULL, NULL, "/futures-executor-"},
	{"glommio's tasks", NULL, "7glommio4task", "/glommio-"},
	{"monoio's tasks", NULL, "6monoio4task", "/monoio-"},
	{"Embassy's tasks", NULL, "16embassy_executor3raw", "/embassy-executor-"},
	{"may's coroutines", NULL, "3may14coroutine_impl", "/may-0."},
	{"tokio's tasks", NULL, "5tokio7runtime4task", "/src/runtime/task/state.rs", true},
	{"C++20's coroutines", NULL, ".actor", NULL, true},
	{"C++20's coroutines", NULL, ".resume", NULL, true},
	{"Nim's async procs", NULL, "NimAsyncContinue", NULL, true},
	{"Nim's async procs", NULL, "futureContinue", NULL, true},
};

static bool has_text(const struct elf_file *file, const char *text)
{
	address_list places = {0};

	find_bytes(file, bytes_of(text, strlen(text)), &places);

	bool has_it = places.count;

	vec_deinit(&places);
	return has_it;
}

/* One that begins with a dot is a suffix of C++'s, and Go's names are full of dots. */
static bool has_symbol(const struct binary *binary, const char *part)
{
	vec_for_each(symbol, &binary->symbols.sorted)
		if (*part == '.' ? starts_with(symbol->name, "_Z") && ends_with(symbol->name, part)
				 : strstr(symbol->name, part) != NULL)
			return true;
	return false;
}

/* Its symbols may have come from a file of debug information. */
static bool is_stripped_program(const struct binary *binary)
{
	return binary->elf->is_program && !elf_file_section(binary->elf, ".symtab") &&
	       !has_symbol(binary, "frame_dummy");
}

static void note_what_stripping_hides(struct hook_planning *planning)
{
	const struct binary *binary = planning->binary;

	if (uses_any(binary, "_Znwm,__gxx_personality_v0"))
		note_unseen(planning, "it is stripped, so any C++20 coroutines in it are not "
				      "followed; keep its symbols, or give --debug-dir");
	else if (has_text(binary->elf, "asyncfutures.nim"))
		note_unseen(planning, "its async procs are not followed, as it is stripped; keep "
				      "its symbols, or give --debug-dir");
}

void note_unfollowed_runtimes(struct hook_planning *planning, bool is_known)
{
	const struct binary *binary = planning->binary;
	const char *name = path_basename(binary->source->path);
	bool is_stripped = is_stripped_program(binary),
	     is_stripped_rust = is_stripped && has_text(binary->elf, "/rustc/");
	const char *last_noted = "";

	for (const struct unfollowed *runtime = unfollowed;
	     runtime < unfollowed + ARRAY_SIZE(unfollowed); runtime++) {
		if ((runtime->is_followed_on_x86 && machine.follows_all_runtimes) ||
		    !strcmp(runtime->what, last_noted))
			continue;
		if ((runtime->file && pattern_matches(runtime->file, name)) ||
		    (runtime->symbol && has_symbol(binary, runtime->symbol)) ||
		    (runtime->text && is_stripped_rust && has_text(binary->elf, runtime->text))) {
			last_noted = runtime->what;
			note_unseen(planning,
				    "%s are not followed%s; --off-cpu shows where their "
				    "threads block",
				    runtime->what,
				    runtime->is_followed_on_x86 ? " on " MACHINE_NAME : "");
		}
	}
	if (!machine.follows_all_runtimes && uses_any(binary, "makecontext,make_fcontext"))
		note_unseen(planning, "its fibers are not followed on " MACHINE_NAME);
	if (is_stripped && !is_known && !planning->plan->has_unseen)
		note_what_stripping_hides(planning);
}
