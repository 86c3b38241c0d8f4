/*
 * take DIRECTORY ACTION... -- COMMAND...: runs the command from stop to stop, saves snapshots in
 * the directory, and prints their paths. docs/snapshots.md lists the actions.
 */
#include <err.h>

#include "capture.h"
#include "locate.h"

struct taker {
	struct tracer tracer;
	const char *directory;
	unsigned saved;
};

static u64 number_in(const char *text)
{
	char *end;
	u64 number = strtoull(text, &end, 10);

	if (end == text || *end)
		errx(2, "'%s' is not a number", text);
	return number;
}

static void go_to_function(struct taker *taker, const char *name)
{
	tracer_run_to_function(&taker->tracer, name);
}

static void go_to_system_call(struct taker *taker, const char *number)
{
	tracer_run_to_system_call(&taker->tracer, number_in(number));
}

static void go_to_signal(struct taker *taker, const char *number)
{
	tracer_run_to_signal(&taker->tracer, number_in(number));
}

static void step(struct taker *taker, const char *count)
{
	for (u64 left = number_in(count); left; left--)
		tracer_step(&taker->tracer);
}

static void hold(struct taker *taker, const char *unused)
{
	tracer_current(&taker->tracer)->is_held = true;
}

static void hold_others(struct taker *taker, const char *unused)
{
	vec_for_each(thread, &taker->tracer.threads)
		thread->is_held = thread->state.tid != taker->tracer.current;
}

static void save(struct taker *taker, const char *unused)
{
	auto_free char *path = xasprintf("%s/%u.core", taker->directory, taker->saved++);
	struct snapshot snapshot;
	struct error error;

	if (!capture_snapshot(&snapshot, &taker->tracer, &error) ||
	    !snapshot_save(&snapshot, path, &error))
		errx(1, "%s", error.message);
	snapshot_deinit(&snapshot);
	puts(path);
}

static void trace(struct taker *taker, const char *count)
{
	for (u64 left = number_in(count); left; left--) {
		save(taker, NULL);
		tracer_step(&taker->tracer);
	}
}

/* From a function's first instruction, where the return address is on top of the stack. */
static void trace_to_return(struct taker *taker, struct address_range where)
{
	struct tracer *tracer = &taker->tracer;
	u64 sp = tracer_current(tracer)->state.registers.rsp, back = tracer_read_word(tracer, sp);

	for (;; tracer_step(tracer)) {
		const struct user_regs_struct *now = &tracer_current(tracer)->state.registers;

		if (now->rip == back && now->rsp > sp)
			return;
		if (now->rip >= where.start && now->rip < where.end)
			save(taker, NULL);
	}
}

static void trace_call(struct taker *taker, const char *unused)
{
	trace_to_return(taker, (struct address_range){0, UINT64_MAX});
}

static void trace_own_code(struct taker *taker, const char *unused)
{
	const struct snapshot_thread *thread = &tracer_current(&taker->tracer)->state;

	trace_to_return(taker, locate_mapping(thread->tid, thread->registers.rip));
}

static const struct {
	const char *name;
	void (*run)(struct taker *taker, const char *argument);
} actions[] = {
	{"to", go_to_function},
	{"syscall", go_to_system_call},
	{"signal", go_to_signal},
	{"step", step},
	{"hold", hold},
	{"alone", hold_others},
	{"save", save},
	{"trace", trace},
	{"trace-call", trace_call},
	{"trace-own", trace_own_code},
};

static void act(struct taker *taker, char *argument)
{
	const char *name = strsep(&argument, "=");

	for (size_t i = 0; i < ARRAY_SIZE(actions); i++) {
		if (!strcmp(name, actions[i].name)) {
			actions[i].run(taker, argument ?: "");
			return;
		}
	}
	errx(2, "there is no action '%s'; see docs/snapshots.md", name);
}

int main(int argc, char **argv)
{
	struct taker taker = {.directory = argv[1]};
	int dashes = 2;

	while (dashes < argc && strcmp(argv[dashes], "--") != 0)
		dashes++;
	if (dashes + 1 >= argc)
		errx(2, "usage: take DIRECTORY ACTION... -- COMMAND...");
	tracer_init(&taker.tracer, argv + dashes + 1);
	for (int i = 2; i < dashes; i++)
		act(&taker, argv[i]);
	tracer_deinit(&taker.tracer);
	return 0;
}
