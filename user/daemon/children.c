#include "daemon/children.h"

#include <errno.h>
#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"

union descriptor_room {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

void send_message(int channel, enum message_kind kind, const char *text, int descriptor)
{
	struct message message = {kind};
	union descriptor_room room = {.bytes = {0}};
	struct msghdr header = {.msg_iov = &(struct iovec){&message}, .msg_iovlen = 1};

	error_set(&message.text, "%s", text);
	header.msg_iov->iov_len = offsetof(struct message, text) + strlen(message.text.message);
	if (descriptor >= 0) {
		room.header = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
		memcpy(CMSG_DATA(&room.header), &descriptor, sizeof(int));
		header.msg_control = &room;
		header.msg_controllen = sizeof(room);
	}
	sendmsg(channel, &header, MSG_NOSIGNAL | MSG_DONTWAIT);
}

struct message receive_message(int channel)
{
	struct message message = {.descriptor = -1};
	union descriptor_room room;
	struct msghdr header = {
		.msg_iov = &(struct iovec){&message, offsetof(struct message, descriptor) - 1},
		.msg_iovlen = 1,
		.msg_control = &room,
		.msg_controllen = sizeof(room)};

	if (TEMP_FAILURE_RETRY(recvmsg(channel, &header, MSG_CMSG_CLOEXEC)) > 0 &&
	    CMSG_FIRSTHDR(&header))
		memcpy(&message.descriptor, CMSG_DATA(&room.header), sizeof(int));
	return message;
}

static void close_between(int after, unsigned before)
{
	if (after + 1U < before)
		syscall(SYS_close_range, after + 1, before - 1, 0);
}

bool child_start(struct child *child, const char *name, child_main *run, void *context, int kept,
		 struct error *error)
{
	pid_t parent = getpid();
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return error_errno(error, "cannot start a process");

	auto_close int ours = ends[0], theirs = ends[1];
	pid_t pid = fork();

	if (pid < 0)
		return error_errno(error, "cannot start a process");
	if (pid) {
		*child = (struct child){pid, take_fd(&ours)};
		return true;
	}

	int low = kept >= 0 && kept < theirs ? kept : theirs, high = kept > theirs ? kept : theirs;

	close_between(STDERR_FILENO, low);
	close_between(low, high);
	close_between(high, UINT32_MAX);
	prctl(PR_SET_NAME, name);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	_exit(getppid() == parent ? run(context, theirs) : 1);
}

void child_forget(struct child *child)
{
	if (child->pid)
		close(child->channel);
	*child = (struct child){0};
}

void child_kill(struct child *child)
{
	if (child->pid) {
		kill(child->pid, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, 0));
	}
	child_forget(child);
}

void drop_privileges(void)
{
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

	syscall(SYS_capget, &header, sets);

	u32 kept = sets[0].permitted & 1U << CAP_DAC_READ_SEARCH;

	memset(sets, 0, sizeof(sets));
	sets[0].effective = sets[0].permitted = kept;
	syscall(SYS_capset, &header, sets);
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}
