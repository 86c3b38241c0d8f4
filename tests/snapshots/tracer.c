#include "tracer.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "locate.h"

#define INT3 0xcc
#define SYSTEM_CALL_TRAP (SIGTRAP | 0x80)
#define OPTIONS                                                                                 \
	(PTRACE_O_EXITKILL | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | \
	 PTRACE_O_TRACEEXEC)

static struct tracee *find_thread(const struct tracer *tracer, u32 tid)
{
	vec_for_each(thread, &tracer->threads)
		if (thread->state.tid == tid)
			return thread;
	return NULL;
}

struct tracee *tracer_current(const struct tracer *tracer)
{
	struct tracee *thread = find_thread(tracer, tracer->current);

	if (!thread)
		errx(1, "the thread has ended");
	return thread;
}

static u64 read_word(const struct tracee *thread, u64 address)
{
	return ptrace(PTRACE_PEEKDATA, thread->state.tid, address, 0);
}

u64 tracer_read_word(const struct tracer *tracer, u64 address)
{
	return read_word(tracer_current(tracer), address);
}

static void write_byte(const struct tracee *thread, u64 address, u8 byte)
{
	if (ptrace(PTRACE_POKEDATA, thread->state.tid, address,
		   (read_word(thread, address) & ~0xffUL) | byte))
		err(1, "cannot write to thread %u", thread->state.tid);
}

static void try_breakpoint(struct tracer *tracer, const struct tracee *thread)
{
	if (!tracer->function || tracer->breakpoint)
		return;
	tracer->breakpoint = locate_function(thread->state.tid, tracer->function);
	if (!tracer->breakpoint)
		return;
	tracer->replaced_byte = read_word(thread, tracer->breakpoint);
	write_byte(thread, tracer->breakpoint, INT3);
}

/* A child that was forked meanwhile has it too. */
static void remove_breakpoint(struct tracer *tracer)
{
	vec_for_each(thread, &tracer->threads)
		if ((u8)read_word(thread, tracer->breakpoint) == INT3)
			write_byte(thread, tracer->breakpoint, tracer->replaced_byte);
	tracer->function = NULL;
	tracer->breakpoint = 0;
}

/* A thread that is being killed refuses, and its end is reported next. */
static void resume(struct tracee *thread, enum __ptrace_request how)
{
	ptrace(how, thread->state.tid, 0, (long)thread->signal);
	thread->signal = 0;
	thread->stop = RUNNING;
}

static void note_finished_system_call(struct tracer *tracer, struct tracee *thread)
{
	const struct user_regs_struct *registers = &thread->state.registers;
	u64 stack = registers->rdi;

	/* Neither ptrace nor /proc tells where it is. */
	if (registers->orig_rax == SYS_sigaltstack && !registers->rax && stack)
		thread->state.alternate_stack =
			(int)read_word(thread, stack + offsetof(stack_t, ss_flags)) & SS_DISABLE
				? (struct alternate_stack){0}
				: (struct alternate_stack){
					  read_word(thread, stack + offsetof(stack_t, ss_sp)),
					  read_word(thread, stack + offsetof(stack_t, ss_size))};
	if (registers->orig_rax == SYS_mmap && registers->rdx & PROT_EXEC)
		try_breakpoint(tracer, thread);
}

static enum stop take_stop(struct tracer *tracer, struct tracee *thread, int status)
{
	struct user_regs_struct *registers = &thread->state.registers;
	siginfo_t cause;

	if (ptrace(PTRACE_GETREGS, thread->state.tid, 0, registers) || status >> 16)
		return STOPPED;
	if (WSTOPSIG(status) == SYSTEM_CALL_TRAP) {
		if ((i64)registers->rax == -ENOSYS)
			return AT_SYSTEM_CALL;
		note_finished_system_call(tracer, thread);
		return STOPPED;
	}
	if (WSTOPSIG(status) != SIGTRAP) {
		thread->signal = WSTOPSIG(status);
		return AT_SIGNAL;
	}
	if (!ptrace(PTRACE_GETSIGINFO, thread->state.tid, 0, &cause) &&
	    cause.si_code == SI_KERNEL) {
		registers->rip--;
		ptrace(PTRACE_SETREGS, thread->state.tid, 0, registers);
		return AT_BREAKPOINT;
	}
	note_finished_system_call(tracer, thread);
	return STEPPED;
}

static void add_thread(struct tracer *tracer, u32 tid)
{
	struct process_status process;

	if (!find_thread(tracer, tid) && procfs_status(tid, &process))
		vec_push(&tracer->threads, {{tid}, process.pid});
}

/* NULL if a thread has ended instead. Earlier pointers to threads do not last. */
static struct tracee *wait_for_stop(struct tracer *tracer)
{
	int status;
	pid_t tid = waitpid(-1, &status, __WALL);
	unsigned long child;

	if (tid < 0)
		errx(1, "the command has ended before it got there");
	if (!WIFSTOPPED(status)) {
		struct tracee *ended = find_thread(tracer, tid);

		if (ended)
			*ended = tracer->threads.items[--tracer->threads.count];
		return NULL;
	}
	/* A new thread's first stop and its parent's report of it come in either order. */
	add_thread(tracer, tid);
	if ((status >> 16 == PTRACE_EVENT_CLONE || status >> 16 == PTRACE_EVENT_FORK) &&
	    !ptrace(PTRACE_GETEVENTMSG, tid, 0, &child))
		add_thread(tracer, child);

	struct tracee *thread = find_thread(tracer, tid);

	if (thread)
		thread->stop = take_stop(tracer, thread, status);
	return thread;
}

static bool is_any_running(const struct tracer *tracer)
{
	vec_for_each(thread, &tracer->threads)
		if (thread->stop == RUNNING)
			return true;
	return false;
}

/* An interruption can overtake the trap of a breakpoint, which leaves the thread a byte past it. */
static bool has_trap_coming(const struct tracee *thread)
{
	siginfo_t pending[8];
	struct __ptrace_peeksiginfo_args range = {.nr = ARRAY_SIZE(pending)};

	for (long i = ptrace(PTRACE_PEEKSIGINFO, thread->state.tid, &range, pending); i-- > 0;)
		if (pending[i].si_signo == SIGTRAP)
			return true;
	return false;
}

static void stop_all(struct tracer *tracer)
{
	vec_for_each(thread, &tracer->threads)
		if (thread->stop == RUNNING)
			ptrace(PTRACE_INTERRUPT, thread->state.tid, 0, 0);
	while (is_any_running(tracer)) {
		struct tracee *thread = wait_for_stop(tracer);

		if (thread && has_trap_coming(thread))
			resume(thread, PTRACE_SYSCALL);
	}
}

static bool has_reached(const struct tracee *thread, enum stop stop, u64 which)
{
	return thread && thread->stop == stop &&
	       (stop == AT_BREAKPOINT ||
		which == (stop == AT_SIGNAL ? (u64)thread->signal
					    : thread->state.registers.orig_rax));
}

/* A thread may have got to a system call or a signal while it was being stopped for another's. */
static struct tracee *find_unreported(const struct tracer *tracer, enum stop stop, u64 which)
{
	vec_for_each(thread, &tracer->threads)
		if (stop != AT_BREAKPOINT && has_reached(thread, stop, which))
			return thread;
	return NULL;
}

static void run_until(struct tracer *tracer, enum stop stop, u64 which)
{
	struct tracee *stopped = find_unreported(tracer, stop, which);

	while (!has_reached(stopped, stop, which)) {
		vec_for_each(thread, &tracer->threads)
			if (thread->stop != RUNNING && !thread->is_held)
				resume(thread, PTRACE_SYSCALL);
		stopped = wait_for_stop(tracer);
	}
	stopped->stop = STOPPED;
	tracer->current = stopped->state.tid;
	stop_all(tracer);
}

void tracer_step(struct tracer *tracer)
{
	do {
		resume(tracer_current(tracer), PTRACE_SINGLESTEP);
		while (tracer_current(tracer)->stop == RUNNING)
			wait_for_stop(tracer);
	} while (tracer_current(tracer)->stop != STEPPED);
	/* It may have started a thread. */
	stop_all(tracer);
}

/* A signal waits meanwhile: its handler would return to the breakpoint, as if in another call. */
static void step_off_breakpoint(struct tracer *tracer)
{
	struct tracee *thread = tracer_current(tracer);
	int signal = 0;

	write_byte(thread, tracer->breakpoint, tracer->replaced_byte);
	do {
		signal = thread->signal ?: signal;
		thread->signal = 0;
		resume(thread, PTRACE_SINGLESTEP);
		while ((thread = tracer_current(tracer))->stop == RUNNING)
			wait_for_stop(tracer);
	} while (thread->stop != STEPPED);
	thread->signal = signal;
	write_byte(thread, tracer->breakpoint, INT3);
}

void tracer_run_to_function(struct tracer *tracer, const char *name)
{
	const struct tracee *thread = tracer_current(tracer);

	tracer->function = name;
	try_breakpoint(tracer, thread);
	if (!thread->is_held && thread->state.registers.rip == tracer->breakpoint)
		step_off_breakpoint(tracer);
	run_until(tracer, AT_BREAKPOINT, 0);
	remove_breakpoint(tracer);
}

void tracer_run_to_system_call(struct tracer *tracer, u64 number)
{
	run_until(tracer, AT_SYSTEM_CALL, number);
}

void tracer_run_to_signal(struct tracer *tracer, int number)
{
	run_until(tracer, AT_SIGNAL, number);
}

static void become_command(char **command, int go_ahead)
{
	int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
	char byte;

	if (read(go_ahead, &byte, 1) == 1 && dup2(nowhere, STDIN_FILENO) >= 0 &&
	    dup2(nowhere, STDOUT_FILENO) >= 0)
		execvp(command[0], command);
	warn("cannot run %s", command[0]);
	_exit(1);
}

void tracer_init(struct tracer *tracer, char **command)
{
	int go_ahead[2];
	pid_t pid = pipe2(go_ahead, O_CLOEXEC) ? -1 : fork();

	if (pid < 0)
		err(1, "cannot start %s", command[0]);
	if (!pid) {
		close(go_ahead[1]);
		become_command(command, go_ahead[0]);
	}
	if (ptrace(PTRACE_SEIZE, pid, 0, OPTIONS) || write(go_ahead[1], "", 1) != 1)
		err(1, "cannot trace %s", command[0]);
	close(go_ahead[0]);
	close(go_ahead[1]);
	*tracer = (struct tracer){.current = pid};
	while (!wait_for_stop(tracer))
		;
}

void tracer_deinit(struct tracer *tracer)
{
	vec_for_each(thread, &tracer->threads)
		kill(thread->pid, SIGKILL);
	while (waitpid(-1, NULL, __WALL) > 0)
		;
	vec_deinit(&tracer->threads);
}
