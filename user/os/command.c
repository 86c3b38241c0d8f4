#include "os/command.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/io.h"
#include "os/permissions.h"
#include "os/thread.h"

#define NOT_STARTED 127
#define SIGNALLED 128 /* plus the signal's number */
#define HELPER_SECONDS 10
#define MAX_HELPER_OUTPUT MIB

/* The child reports twice: before it waits, and again if exec fails. */
struct child_report {
	int error;
	bool while_changing_user;
};

/* Does nothing without sudo. */
static bool become_sudo_user(void)
{
	struct sudo_user sudo_user;

	if (!find_sudo_user(&sudo_user))
		return true;

	const struct passwd *user = getpwuid(sudo_user.uid);

	if (user) {
		setenv("HOME", user->pw_dir, 1);
		setenv("USER", user->pw_name, 1);
		setenv("LOGNAME", user->pw_name, 1);
	}
	/* Otherwise the command would think that it runs under sudo. */
	unsetenv("SUDO_UID");
	unsetenv("SUDO_GID");
	unsetenv("SUDO_USER");
	unsetenv("SUDO_COMMAND");
	return !(user ? initgroups(user->pw_name, sudo_user.gid) : setgroups(0, NULL)) &&
	       !setgid(sudo_user.gid) && !setuid(sudo_user.uid);
}

static int check_file(const char *path)
{
	struct stat status;

	if (access(path, X_OK) || stat(path, &status))
		return errno;
	return S_ISDIR(status.st_mode) ? EISDIR : 0;
}

char *find_program(const char *name)
{
	if (strchr(name, '/')) {
		errno = check_file(name);
		return errno ? NULL : xstrdup(name);
	}

	auto_free char *directories = xstrdup(getenv("PATH") ?: "/bin:/usr/bin");

	for (char *rest = directories, *directory; (directory = strsep(&rest, ":"));) {
		char *path = xasprintf("%s/%s", *directory ? directory : ".", name);

		if (!check_file(path))
			return path;
		free(path);
	}
	errno = ENOENT;
	return NULL;
}

__attribute__((noreturn)) static void run_child(int channel, char *const *argv,
						char *const *settings)
{
	bool is_sudo_user = become_sudo_user();
	auto_free char *path = is_sudo_user ? find_program(argv[0]) : NULL;
	struct child_report report = {path ? 0 : errno, !is_sudo_user};
	char go;

	send(channel, &report, sizeof(report), MSG_NOSIGNAL);
	if (!report.error && TEMP_FAILURE_RETRY(recv(channel, &go, 1, 0)) == 1) {
		restore_own_priority();
		while (settings && *settings)
			putenv(*settings++);
		execvp(argv[0], argv);
		report.error = errno;
		send(channel, &report, sizeof(report), MSG_NOSIGNAL);
	}
	_exit(NOT_STARTED);
}

static bool await_report(const struct command *command, struct error *error)
{
	struct child_report report = {0};

	/* A successful exec closes the channel, which leaves the report empty. */
	TEMP_FAILURE_RETRY(recv(command->channel, &report, sizeof(report), 0));
	errno = report.error;
	if (report.while_changing_user)
		return error_errno(error, "cannot run '%s' as the user behind sudo", command->name);
	if (errno == ENOENT && !strchr(command->name, '/'))
		return error_set(error, "cannot run '%s': not found in PATH%s; give its full path",
				 command->name, getenv("SUDO_UID") ? ", which sudo resets" : "");
	return !errno || error_errno(error, "cannot run '%s'", command->name);
}

bool command_prepare(struct command *command, char *const *argv, char *const *settings,
		     struct error *error)
{
	int ends[2];

	*command = (struct command){.channel = -1, .name = argv[0]};
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return error_errno(error, "cannot start '%s'", argv[0]);

	auto_close int ours = ends[0], theirs = ends[1];
	pid_t pid = fork();

	if (pid < 0)
		return error_errno(error, "cannot start '%s'", argv[0]);
	if (!pid) {
		close(ours);
		run_child(theirs, argv, settings);
	}
	close(take_fd(&theirs));
	command->pid = pid;
	command->channel = take_fd(&ours);
	return await_report(command, error);
}

bool command_release(struct command *command, struct error *error)
{
	if (send(command->channel, "", 1, MSG_NOSIGNAL) != 1)
		return error_errno(error, "cannot start '%s'", command->name);
	if (!await_report(command, error))
		return false;
	close(take_fd(&command->channel));
	return true;
}

int exit_status_of(int wait_status)
{
	return WIFSIGNALED(wait_status) ? SIGNALLED + WTERMSIG(wait_status)
					: WEXITSTATUS(wait_status);
}

int command_reap(struct command *command)
{
	int status = 0;

	TEMP_FAILURE_RETRY(waitpid((pid_t)command->pid, &status, 0));
	command->pid = 0;
	return exit_status_of(status);
}

int command_peek(const struct command *command)
{
	siginfo_t ended = {0};

	if (waitid(P_PID, command->pid, &ended, WEXITED | WNOHANG | WNOWAIT) || !ended.si_pid)
		return -1;
	return ended.si_code == CLD_EXITED ? ended.si_status : SIGNALLED + ended.si_status;
}

void command_deinit(struct command *command)
{
	if (command->pid && command->channel >= 0) {
		close(take_fd(&command->channel));
		command_reap(command);
	}
}

__attribute__((noreturn)) static void run_helper(int output, char *const *argv)
{
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	alarm(HELPER_SECONDS);
	if (dup2(output, STDOUT_FILENO) >= 0 && dup2(null, STDIN_FILENO) >= 0 &&
	    dup2(null, STDERR_FILENO) >= 0 && become_sudo_user())
		execv(argv[0], argv);
	_exit(NOT_STARTED);
}

int start_shell(const char *text, int input)
{
	pid_t pid = fork();
	sigset_t none;

	if (pid > 0)
		setpgid(pid, pid);
	if (pid)
		return pid;
	setpgid(0, 0);
	restore_own_priority();
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL);
	if (dup2(input, STDIN_FILENO) >= 0 && become_sudo_user())
		execl("/bin/sh", "sh", "-c", text, NULL);
	_exit(NOT_STARTED);
}

bool capture_output(char *const *argv, struct buffer *output)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return false;

	pid_t pid = fork();

	if (!pid)
		run_helper(ends[1], argv);
	close(ends[1]);

	bool is_read = pid > 0 && read_to_end(ends[0], output, MAX_HELPER_OUTPUT);

	close(ends[0]);
	if (pid > 0)
		TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	return is_read;
}
