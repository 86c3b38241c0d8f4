/* A socket that nobody holds can read as root's, and must pass for no one's. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/alloc.h"
#include "os/tcp_peer.h"
#include "unit.h"

/* Returns the server's end. `address` gets the client's. */
static int connect_to_ourselves(int *client, struct sockaddr_in *address)
{
	auto_close int listener = socket(AF_INET, SOCK_STREAM, 0);
	struct sockaddr *any = (struct sockaddr *)address;
	socklen_t size = sizeof(*address);

	*address = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
	*client = socket(AF_INET, SOCK_STREAM, 0);
	assert_false(bind(listener, any, size) || listen(listener, 1) ||
		     getsockname(listener, any, &size) || connect(*client, any, size));
	return accept(listener, any, &size);
}

static void a_peer_is_known_until_it_closes(void **state)
{
	struct sockaddr_in address;
	uid_t user = -1;
	int client;
	auto_close int server = connect_to_ourselves(&client, &address);

	assert_true(find_tcp_peer(server, &user, NULL));
	assert_int_equal(user, geteuid());
	shutdown(client, SHUT_WR);
	assert_true(find_tcp_peer(server, &user, NULL));
	close(client);
	assert_false(find_tcp_peer(server, &user, NULL));
}

static void a_listener_on_the_peer_s_port_does_not_stand_in_for_it(void **state)
{
	struct sockaddr_in address;
	uid_t user;
	int client;
	auto_close int server = connect_to_ourselves(&client, &address);
	auto_close int listener = socket(AF_INET, SOCK_STREAM, 0);

	setsockopt(client, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
	assert_false(bind(listener, (struct sockaddr *)&address, sizeof(address)) ||
		     listen(listener, 1));
	/* The client's socket then goes as soon as its FIN is acknowledged. */
	setsockopt(client, IPPROTO_TCP, TCP_LINGER2, &(int){-1}, sizeof(int));
	close(client);
	assert_false(find_tcp_peer(server, &user, NULL));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_peer_is_known_until_it_closes),
		cmocka_unit_test(a_listener_on_the_peer_s_port_does_not_stand_in_for_it),
	};

	return cmocka_run_group_tests_name("tcp_peer", tests, NULL, NULL);
}
