/* The helper process of collect/child_holder.h. */
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "collect/probes/child_holder.h"
#include "collect/probes/tracing_choice.h"
#include "os/clock.h"
#include "os/procfs.h"
#include "os/thread.h"

#define MAX_HOLD (20 * NS_PER_SECOND) /* planning the largest programs takes a few */
#define CHECK_INTERVAL_MS 100
#define MAX_LOADER_READS 8 /* between two mappings */
#define MAX_LOADER_CALLS 20000
#define SYSCALL_STOP (SIGTRAP | 0x80)
#define TRACE_OPTIONS                                                                          \
	(PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | \
	 PTRACE_O_TRACESYSGOOD)

#ifdef MACHINE_ARM64
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#endif

struct tracee {
	u64 held_since; /* 0 if it is not held */
	u32 answers_left;
	/* From an exec until its loader is done, it stops at each system call. */
	u32 calls_left, reads_left;
	bool is_mapping_code;
};

struct holding {
	int holds, answers;
	u32 answers_needed; /* for each hold */
	pid_t profiler;
	struct map tracees; /* by TID */
	size_t held;
	bool is_unanswered; /* so nothing is held, until an answer comes */
	struct tracing_choice choice;
};

static long trace(enum __ptrace_request request, u32 tid, uintptr_t data)
{
	return ptrace(request, (pid_t)tid, NULL, data);
}

static void resume(u32 tid, const struct tracee *tracee, int signal)
{
	trace(tracee->calls_left ? PTRACE_SYSCALL : PTRACE_CONT, tid, signal);
}

static void release(struct holding *holding, u32 tid, struct tracee *tracee)
{
	holding->held--;
	tracee->held_since = 0;
	resume(tid, tracee, 0);
}

static bool send_hold(const struct holding *holding, struct hold hold)
{
	return write(holding->holds, &hold, sizeof(hold)) == sizeof(hold);
}

static void hold(struct holding *holding, u32 pid, struct tracee *tracee)
{
	holding->held++;
	tracee->held_since = monotonic_now();
	tracee->answers_left = holding->answers_needed;
	if (holding->is_unanswered || !send_hold(holding, (struct hold){pid}))
		release(holding, pid, tracee);
}

static void forget(struct holding *holding, u32 tid)
{
	struct tracee *tracee = map_get_pointer(&holding->tracees, tid);

	holding->held -= tracee && tracee->held_since;
	free(tracee);
	map_remove(&holding->tracees, tid);
}

/* What glibc's and musl's loaders do up to their last library. */
static bool is_call_of_loader(struct tracee *tracee, u64 number)
{
	switch (number) {
	case SYS_mmap:
		tracee->reads_left = MAX_LOADER_READS;
		return true;
	case SYS_read:
	case SYS_pread64:
		return tracee->reads_left--;
#ifdef SYS_open
	case SYS_open:
	case SYS_stat:
	case SYS_access:
	case SYS_readlink:
	case SYS_arch_prctl:
#endif
	case SYS_openat:
	case SYS_close:
	case SYS_fcntl:
	case SYS_fstat:
	case SYS_newfstatat:
	case SYS_statx:
	case SYS_faccessat:
	case SYS_readlinkat:
	case SYS_getcwd:
	case SYS_uname:
	case SYS_brk:
	case SYS_mprotect:
	case SYS_munmap:
	case SYS_set_tid_address:
		return true;
	default:
		return false;
	}
}

static void take_system_call(struct holding *holding, u32 pid, struct tracee *tracee)
{
	struct __ptrace_syscall_info call = {0};

	ptrace(PTRACE_GET_SYSCALL_INFO, (pid_t)pid, sizeof(call), &call);
	if (call.op != PTRACE_SYSCALL_INFO_ENTRY) {
		if (tracee->is_mapping_code)
			hold(holding, pid, tracee);
		else
			resume(pid, tracee, 0);
		return;
	}
	tracee->is_mapping_code = call.entry.nr == SYS_mmap && call.entry.args[2] & PROT_EXEC;
	tracee->calls_left =
		call.arch == OWN_ARCHITECTURE && is_call_of_loader(tracee, call.entry.nr)
			? tracee->calls_left - 1
			: 0;
	if (tracee->calls_left || should_keep_tracing(&holding->choice, pid)) {
		resume(pid, tracee, 0);
		return;
	}
	trace(PTRACE_DETACH, pid, 0);
	forget(holding, pid);
}

/* The thread has taken the first one's place, and its ID. */
static void take_exec(struct holding *holding, u32 pid, struct tracee *tracee)
{
	unsigned long former = pid;

	trace(PTRACE_GETEVENTMSG, pid, (uintptr_t)&former);
	if (former != pid)
		forget(holding, former);
	*tracee = (struct tracee){.calls_left = MAX_LOADER_CALLS, .reads_left = MAX_LOADER_READS};
	hold(holding, pid, tracee);
}

static bool is_first_thread(u32 tid)
{
	return !tgkill((pid_t)tid, (pid_t)tid, 0) || errno == EPERM;
}

static void take_stop(struct holding *holding, u32 tid, int status)
{
	struct tracee *tracee = map_get_pointer(&holding->tracees, tid);
	int signal = status & 0xff, event = status >> 8;
	bool is_new = !tracee;

	if (is_new)
		map_put_pointer(&holding->tracees, tid, tracee = NEW(struct tracee));
	if (event == PTRACE_EVENT_EXEC)
		take_exec(holding, tid, tracee);
	else if (event == PTRACE_EVENT_STOP && signal != SIGTRAP)
		trace(PTRACE_LISTEN, tid, 0); /* it stays stopped, until a SIGCONT */
	else if (event == PTRACE_EVENT_STOP && is_new && is_first_thread(tid))
		hold(holding, tid, tracee);
	else if (signal == SYSCALL_STOP)
		take_system_call(holding, tid, tracee);
	else
		resume(tid, tracee, event ? 0 : signal);
}

/* Returns false if there is nobody left. */
static bool take_changes(struct holding *holding)
{
	const int changes = WEXITED | WSTOPPED | WNOHANG | __WALL;

	for (;;) {
		siginfo_t change = {0};

		if (waitid(P_ALL, 0, &change, changes | WNOWAIT))
			return false;
		if (!change.si_pid)
			return true;
		/* A signal that we have only peeked at is still delivered if we are killed. */
		if (change.si_code != CLD_TRAPPED || change.si_status >= SYSCALL_STOP)
			waitid(P_PID, change.si_pid, &change, changes);
		if (change.si_code == CLD_TRAPPED)
			take_stop(holding, change.si_pid, change.si_status);
		else
			forget(holding, change.si_pid);
	}
}

/* Returns false if the profiler has gone. */
static bool take_answers(struct holding *holding)
{
	ssize_t size;

	for (u32 pid; (size = read(holding->answers, &pid, sizeof(pid))) > 0;) {
		struct tracee *tracee = map_get_pointer(&holding->tracees, pid);

		holding->is_unanswered = false;
		if (tracee && tracee->held_since && !--tracee->answers_left)
			release(holding, pid, tracee);
	}
	return size;
}

static bool is_stopped(pid_t pid)
{
	auto_buffer struct buffer storage = {0};

	return strcasestr(read_text(&storage, "/proc/%d/status", pid) ?: "", "\nState:\tT");
}

static void give_up_if_due(struct holding *holding)
{
	u64 now = monotonic_now();

	holding->is_unanswered = is_stopped(holding->profiler);
	map_for_each_pointer(const struct tracee, tracee, &holding->tracees)
		holding->is_unanswered |= tracee->held_since && now > tracee->held_since + MAX_HOLD;
	map_for_each(slot, &holding->tracees) {
		struct tracee *tracee = map_slot_pointer(slot);

		if (holding->is_unanswered && tracee->held_since) {
			send_hold(holding, (struct hold){slot->key, true});
			release(holding, slot->key, tracee);
		}
	}
}

/* Whoever reads the command's output waits for all that have it open. */
static void close_all_but(int one, int other)
{
	unsigned low = min_u64(one, other), high = max_u64(one, other);

	for (unsigned fd = 0; fd < high; fd++)
		if (fd != low)
			close((int)fd);
	close_range(high + 1, ~0U, 0);
}

void run_holding(u32 command_pid, int holds, int answers, u32 answers_needed)
{
	struct holding holding = {holds, answers, answers_needed, getppid()};
	u64 checked_at = 0;
	sigset_t signals;

	close_all_but(holds, answers);
	/* Ctrl-C and Ctrl-Z are not for us, and must get through to the command. */
	sigfillset(&signals);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	signal(SIGCHLD, SIG_DFL);
	setpgid(0, 0);
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	prctl(PR_SET_PDEATHSIG, SIGKILL); /* even if we are stopped then */
	prctl(PR_SET_NAME, "profbpf-holder");
	raise_thread_priority();
	fcntl(holds, F_SETFL, O_NONBLOCK);
	fcntl(answers, F_SETFL, O_NONBLOCK);

	struct pollfd waits[] = {{signalfd(-1, &signals, SFD_NONBLOCK), POLLIN}, {answers, POLLIN}};
	struct signalfd_siginfo received;

	if (waits[0].fd < 0 || trace(PTRACE_SEIZE, command_pid, TRACE_OPTIONS))
		_exit(EXIT_FAILURE);
	map_put_pointer(&holding.tracees, command_pid, NEW(struct tracee));
	send_hold(&holding, (struct hold){0});
	while (take_answers(&holding) && take_changes(&holding)) {
		if (holding.held && monotonic_now() > checked_at + CHECK_INTERVAL_MS * NS_PER_MS) {
			checked_at = monotonic_now();
			give_up_if_due(&holding);
		}
		poll(waits, ARRAY_SIZE(waits), holding.held ? CHECK_INTERVAL_MS : -1);
		while (read(waits[0].fd, &received, sizeof(received)) > 0)
			;
	}
	_exit(EXIT_SUCCESS);
}
