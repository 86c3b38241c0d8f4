#include "daemon/control.h"

#include <errno.h>
#include <libgen.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define BACKLOG 64

static bool address_of(const char *path, struct sockaddr_un *address, struct error *error)
{
	*address = (struct sockaddr_un){AF_UNIX};
	errno = ENAMETOOLONG;
	if (strlen(path) >= sizeof(address->sun_path))
		return error_set(error, "a socket's path can have %zu bytes, and %s has more",
				 sizeof(address->sun_path) - 1, path);
	memcpy(address->sun_path, path, strlen(path));
	return true;
}

int control_connect(const char *path, struct error *error)
{
	auto_close int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	struct sockaddr_un address;

	if (!address_of(path, &address, error))
		return -1;
	if (!connect(fd, (struct sockaddr *)&address, sizeof(address)))
		return take_fd(&fd);
	if (errno == ENOENT || errno == ECONNREFUSED) {
		error_set(error, "no daemon is listening at %s; start one, or give its --socket",
			  path);
		errno = ECONNREFUSED;
	} else if (errno == EACCES) {
		error_set(error, "only root may use %s; run it with sudo", path);
	} else {
		error_errno(error, "cannot connect to %s", path);
	}
	return -1;
}

static bool remove_stale_socket(const char *path, struct error *error)
{
	auto_free char *copy = xstrdup(path);
	struct stat status;

	if (lstat(path, &status)) {
		mkdir(dirname(copy), 0755);
		return true;
	}
	if (!S_ISSOCK(status.st_mode))
		return error_set(error, "%s is there, and is no socket; give another --socket",
				 path);

	auto_close int other = control_connect(path, NULL);

	if (other >= 0 || errno != ECONNREFUSED)
		return error_set(error,
				 "%s is in use, perhaps by another daemon; give another --socket",
				 path);
	unlink(path);
	return true;
}

int control_listen(const char *path, struct error *error)
{
	auto_close int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address;

	if (!address_of(path, &address, error) || !remove_stale_socket(path, error))
		return -1;
	/* The file takes its mode from the socket. */
	if (!fchmod(fd, 0600) && !bind(fd, (struct sockaddr *)&address, sizeof(address)) &&
	    !listen(fd, BACKLOG))
		return take_fd(&fd);
	error_errno(error, "cannot listen at %s", path);
	return -1;
}

int control_accept(int listener)
{
	auto_close int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	struct ucred peer;

	if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}))
		return -1;
	return !peer.uid || peer.uid == geteuid() ? take_fd(&fd) : -1;
}

bool control_receive(int socket, struct buffer *packet)
{
	packet->size = 0;

	u8 *room = buffer_reserve(packet, MAX_CONTROL_PACKET);
	ssize_t size = TEMP_FAILURE_RETRY(recv(socket, room, MAX_CONTROL_PACKET, 0));

	packet->size = size > 0 ? size : 0;
	buffer_string(packet);
	return size > 0;
}

void control_reply(int socket, u8 status, const char *text)
{
	auto_buffer struct buffer packet = {0};

	buffer_uint(&packet, status, 1);
	buffer_text(&packet, text);
	send(socket, packet.data, min_u64(packet.size, MAX_CONTROL_PACKET), MSG_NOSIGNAL);
}
