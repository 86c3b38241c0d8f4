/* Has each runtime plan its hooks in a file, and notes those that cannot be followed. */
#include "features/coroutines/hooks.h"

#include "base/text.h"
#include "binary/idioms.h"

/* Those of which profbpf knows nothing else. */
static const struct unfollowed others[] = {
	{"greenlets, as of gevent and eventlet,", {"_greenlet.*"}},
	{"Erlang's processes", {"beam.smp"}},
	{"Lua's coroutines", {"liblua*.so*"}},
	{"PyPy's coroutines", {"libpypy*.so"}},
	{"the tasks of smol and async-std", .symbols = {"10async_task3raw"}, "/async-task-"},
	{"the futures in smol's block_on", .symbols = {"8async_io6driver"}, "/async-io-"},
	{"the futures in futures' LocalPool and block_on",
	 .symbols = {"16futures_executor10local_pool", "16futures_executor5enter"}},
	{"the tasks of futures' ThreadPool", .symbols = {"16futures_executor11thread_pool"}},
	{"the tasks of futures' executors", .text = "/futures-executor-"},
	{"glommio's tasks", .symbols = {"7glommio4task"}, "/glommio-"},
	{"monoio's tasks", .symbols = {"6monoio4task"}, "/monoio-"},
	{"Embassy's tasks", .symbols = {"16embassy_executor3raw"}, "/embassy-executor-"},
	{"may's coroutines", .symbols = {"3may14coroutine_impl"}, "/may-0."},
};

/* Other languages' names can be full of dots. */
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

static void note_unfollowed(struct hook_planning *planning, const struct unfollowed *signs,
			    bool is_stripped_rust, const char *where)
{
	const struct binary *binary = planning->binary;
	bool is_used =
		signs->text && is_stripped_rust && elf_file_has_text(binary->elf, signs->text);

	for (size_t i = 0; i < ARRAY_SIZE(signs->files) && signs->files[i]; i++)
		is_used |= pattern_matches(signs->files[i], path_basename(binary->source->path));
	for (size_t i = 0; i < ARRAY_SIZE(signs->symbols) && signs->symbols[i]; i++)
		is_used |= has_symbol(binary, signs->symbols[i]);
	if (is_used)
		note_unseen(planning,
			    "%s are not followed%s; --off-cpu shows where their threads block",
			    signs->what, where);
}

bool plan_coroutines(struct plan *plan, struct binary *binary)
{
	if (!binary->elf || !binary->elf->is_native)
		return false;

	struct hook_planning planning = {plan, binary};
	bool is_stripped = is_stripped_program(binary), has_any = false;
	bool is_stripped_rust = is_stripped && elf_file_has_text(binary->elf, "/rustc/");

	for_each_coroutine_hooks(hooks) {
		planning.owner = hooks;
		if (hooks->plan && (machine.follows_all_runtimes || !hooks->reads_machine_code))
			has_any |= hooks->plan(&planning);
		else
			note_unfollowed(&planning, &hooks->unfollowed, is_stripped_rust,
					hooks->plan ? " on " MACHINE_NAME : "");
		/* Loading it can turn out to take too much. */
		if (!binary->elf)
			return has_any;
	}
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		note_unfollowed(&planning, &others[i], is_stripped_rust, "");
	for_each_coroutine_hooks(hooks) {
		bool is_unexplained = is_stripped && !has_any && !plan->has_unseen;
		const char *note = is_unexplained && hooks->explain_stripped
					   ? hooks->explain_stripped(binary)
					   : NULL;

		if (note)
			note_unseen(&planning, "%s", note);
	}
	vec_for_each(target, &plan->targets)
		plan->has_unseen |= (*target)->refusal != NULL;
	return has_any || plan->has_unseen;
}
