#include "os/tcp_peer.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

#include "base/alloc.h"

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static bool read_ends(int connection, union address *ours, union address *theirs)
{
	return !getsockname(connection, &ours->any, &(socklen_t){sizeof(*ours)}) &&
	       !getpeername(connection, &theirs->any, &(socklen_t){sizeof(*theirs)});
}

/* The kernel itself looks among the IPv4 sockets for addresses that are mapped into IPv6. */
static void describe_end(const union address *end, __be32 host[4], __be16 *port)
{
	if (end->any.sa_family == AF_INET6) {
		memcpy(host, &end->v6.sin6_addr, sizeof(end->v6.sin6_addr));
		*port = end->v6.sin6_port;
	} else {
		*host = end->v4.sin_addr.s_addr;
		*port = end->v4.sin_port;
	}
}

static bool look_up(const union address *source, const union address *destination,
		    struct inet_diag_msg *found)
{
	auto_close int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request = {{sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
		     {source->any.sa_family, IPPROTO_TCP,
		      .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
	struct {
		struct nlmsghdr header;
		union {
			struct inet_diag_msg socket;
			struct nlmsgerr failure;
		};
	} reply = {0};
	struct sockaddr_nl kernel = {AF_NETLINK};

	describe_end(source, request.body.id.idiag_src, &request.body.id.idiag_sport);
	describe_end(destination, request.body.id.idiag_dst, &request.body.id.idiag_dport);
	/* Once it is connected, only the kernel can send to it. The reply is there at once. */
	if (fd < 0 || connect(fd, (struct sockaddr *)&kernel, sizeof(kernel)) ||
	    send(fd, &request, sizeof(request), 0) < 0)
		return false;

	ssize_t size = recv(fd, &reply, sizeof(reply), MSG_DONTWAIT);

	if (size < 0)
		return false;
	*found = reply.socket;
	errno = reply.header.nlmsg_type == NLMSG_ERROR ? -reply.failure.error : EPROTO;
	return size == sizeof(reply) && reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
}

/*
 * Failing an exact match, the kernel gives a listener on that port. A socket that its process has
 * closed has no inode, and may read as root's. One that has only finished sending still counts.
 */
static bool is_held_and_connected(const struct inet_diag_msg *socket)
{
	return socket->idiag_inode &&
	       (socket->idiag_state == TCP_ESTABLISHED || socket->idiag_state == TCP_FIN_WAIT1 ||
		socket->idiag_state == TCP_FIN_WAIT2);
}

bool find_tcp_peer(int connection, uid_t *user, struct error *error)
{
	union address ours = {0}, theirs = {0};
	struct inet_diag_msg peer;

	if (!read_ends(connection, &ours, &theirs) || !look_up(&theirs, &ours, &peer))
		return error_errno(error, "the kernel's sock_diag does not tell who is asking");
	/* As long as our end is connected, no later connection can have had the same ports. */
	if (!is_held_and_connected(&peer) || !read_ends(connection, &ours, &theirs))
		return error_set(error, "no process of this host holds the connection");
	*user = peer.idiag_uid;
	return true;
}
