#include "daemon/server.h"

#include <arpa/inet.h>
#include <errno.h>
#include <malloc.h>
#include <microhttpd.h>
#include <netdb.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "daemon/children.h"
#include "daemon/library.h"
#include "daemon/routes.h"
#include "options/secrets.h"
#include "os/permissions.h"
#include "os/tcp_peer.h"

#define BACKLOG 64
#define MAX_CONNECTIONS 64U
#define IDLE_SECONDS 30U
#define QUEUE_SECONDS 60
#define THREAD_STACK_SIZE ((size_t)8 * MIB)
#define BINDING_TRIES 100 /* a daemon that has just been killed takes a moment to let go */
#define BINDING_PAUSE_US 10000
#define NICENESS 10

// clang-format off
#define HTTP_FUNCTIONS(X) \
	X(MHD_start_daemon) \
	X(MHD_stop_daemon) \
	X(MHD_get_connection_info) \
	X(MHD_lookup_connection_value) \
	X(MHD_get_connection_values_n) \
	X(MHD_basic_auth_get_username_password) \
	X(MHD_free) \
	X(MHD_create_response_from_fd64) \
	X(MHD_add_response_header) \
	X(MHD_queue_response) \
	X(MHD_destroy_response)
// clang-format on

static struct {
	HTTP_FUNCTIONS(DECLARE_FUNCTION)
} library;

struct server {
	const struct daemon_options *options;
	struct daemon_stats *stats;
	char *token;		 /* NULL for none */
	pthread_mutex_t reading; /* one request at a time reads recordings, which bounds memory */
};

static bool is_loopback_v4(in_addr_t address)
{
	return ntohl(address) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

static bool is_loopback_v6(const struct in6_addr *address)
{
	return IN6_IS_ADDR_LOOPBACK(address) ||
	       (IN6_IS_ADDR_V4MAPPED(address) && is_loopback_v4(address->s6_addr32[3]));
}

static bool is_loopback(const struct sockaddr *address)
{
	if (address->sa_family == AF_INET6)
		return is_loopback_v6(&((const struct sockaddr_in6 *)address)->sin6_addr);
	return is_loopback_v4(((const struct sockaddr_in *)address)->sin_addr.s_addr);
}

/* Takes "HOST:PORT" or "[HOST]:PORT" apart, in place. The port is NULL if there is none. */
static char *split_address(char *text, char **port)
{
	char *end = *text == '[' ? strchr(text, ']') : NULL;

	*port = strrchr(end ?: text, ':');
	if (*port)
		*(*port)++ = '\0';
	if (end)
		*end = '\0';
	return text + !!end;
}

static int bind_to(const struct addrinfo *address)
{
	auto_close int fd =
		socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
	for (int tries = 0; fd >= 0 && tries < BINDING_TRIES; tries++, usleep(BINDING_PAUSE_US)) {
		if (!bind(fd, address->ai_addr, address->ai_addrlen) && !listen(fd, BACKLOG))
			return take_fd(&fd);
		if (errno != EADDRINUSE)
			break;
	}
	return -1;
}

static bool may_listen(const struct sockaddr *address, const struct daemon_options *options,
		       struct error *error)
{
	return is_loopback(address) || options->token_file ||
	       error_set(error, "other hosts can reach %s, so it needs --token-file FILE",
			 options->listen);
}

bool server_may_listen(int listener, const struct daemon_options *options, struct error *error)
{
	struct sockaddr_storage address;

	memset(&address, 0, sizeof(address));
	getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof(address)});
	return may_listen((struct sockaddr *)&address, options, error);
}

int server_listen(const struct daemon_options *options, struct error *error)
{
	auto_free char *text = xstrdup(options->listen);
	char *port, *host = split_address(text, &port);
	struct addrinfo *found, hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
	u64 number;
	int fd = -1;

	if (!port || !*host || !parse_number(port, 0, UINT16_MAX, &number)) {
		error_set(error, "--listen takes HOST:PORT, such as 127.0.0.1:7070, not '%s'",
			  options->listen);
		return -1;
	}

	int status = getaddrinfo(strcasecmp(host, "localhost") ? host : "127.0.0.1", port, &hints,
				 &found);

	if (status) {
		error_set(error, "cannot listen on %s: %s", options->listen, gai_strerror(status));
		return -1;
	}
	if (may_listen(found->ai_addr, options, error) && (fd = bind_to(found)) < 0)
		error_errno(error, "cannot listen on %s", options->listen);
	freeaddrinfo(found);
	return fd;
}

char *server_address(int listener)
{
	struct sockaddr_storage address = {0};
	socklen_t size = sizeof(address);
	char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

	getsockname(listener, (struct sockaddr *)&address, &size);
	getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	return xasprintf(address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

/* It takes as long wherever the first difference is. */
static bool is_token(const struct server *server, const char *given)
{
	size_t size = strlen(given), difference = size ^ strlen(server->token);

	for (size_t i = 0; server->token[i]; i++)
		difference |= server->token[i] ^ given[min_u64(i, size)];
	return !difference;
}

static const char *header_of(struct MHD_Connection *connection, const char *name)
{
	return library.MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name) ?: "";
}

static bool has_token(const struct server *server, struct MHD_Connection *connection)
{
	const char *authorization = header_of(connection, "Authorization");

	if (!strncasecmp(authorization, "Bearer ", strlen("Bearer ")))
		return is_token(server, authorization + strlen("Bearer "));

	char *password = NULL,
	     *user = library.MHD_basic_auth_get_username_password(connection, &password);
	bool is_right = password && is_token(server, password);

	library.MHD_free(user);
	library.MHD_free(password);
	return is_right;
}

/* Or a web page could point a name of its own at 127.0.0.1, and read through the user's browser. */
static bool names_loopback(struct MHD_Connection *connection)
{
	auto_free char *text = xstrdup(header_of(connection, "Host"));
	char *port, *host = split_address(text, &port);
	struct in_addr v4;
	struct in6_addr v6;

	return !*host || !strcasecmp(host, "localhost") ||
	       (inet_pton(AF_INET, host, &v4) == 1 && is_loopback_v4(v4.s_addr)) ||
	       (inet_pton(AF_INET6, host, &v6) == 1 && is_loopback_v6(&v6));
}

/* Where anyone may list the directory, its files are still closed to all but their owner. */
static bool may_read_recordings(uid_t user, const char *directory)
{
	enum access found = directory_access_of(user, directory);
	struct sudo_user sudo_user;
	uid_t owner = find_sudo_user(&sudo_user) ? sudo_user.uid : geteuid();

	return found == ACCESS_BY_NAME || (found == ACCESS_AS_ANYONE && user == owner);
}

static bool is_local_reader(const struct server *server, struct MHD_Connection *connection,
			    struct error *refusal)
{
	const union MHD_ConnectionInfo *info =
		library.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);
	struct error cause;
	uid_t user;

	if (!names_loopback(connection))
		return error_set(refusal, "without --token-file, ask for localhost or 127.0.0.1");
	if (!find_tcp_peer(info ? info->connect_fd : -1, &user, &cause))
		return error_set(refusal,
				 "%s; give the daemon --token-file FILE, and send that token",
				 cause.message);
	if (may_read_recordings(user, server->options->directory))
		return true;
	return error_set(
		refusal,
		"user %u may not read the daemon's recordings; ask as root, or as the owner or the "
		"group of its directory, or give the daemon --token-file FILE",
		user);
}

static enum MHD_Result add_parameter(void *context, enum MHD_ValueKind kind, const char *key,
				     size_t key_size, const char *value, size_t value_size)
{
	struct request *request = context;

	/* A form sends its empty fields too. */
	if (value_size)
		vec_push(&request->parameters, {key, value});
	return MHD_YES;
}

static void follow_route(struct server *server, const struct route *route, struct request *request)
{
	struct timespec deadline = {time(NULL) + QUEUE_SECONDS};

	request->content_type = route->content_type;
	if (!route->reads_recordings) {
		route->answer(request);
	} else if (pthread_mutex_timedlock(&server->reading, &deadline)) {
		refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE,
		       "other requests are reading recordings; try again");
	} else {
		route->answer(request);
		malloc_trim(0);
		pthread_mutex_unlock(&server->reading);
	}
}

static void answer(struct server *server, struct MHD_Connection *connection, const char *method,
		   struct request *request)
{
	const struct route *route = find_route(request->path);
	bool is_open = route && route->is_public;
	struct error refusal;

	if (server->token)
		request->is_unauthorized = !has_token(server, connection) &&
					   !(is_open && is_local_reader(server, connection, NULL));
	else
		request->is_unauthorized = !is_local_reader(server, connection, &refusal);

	bool is_refused = request->is_unauthorized && !is_open;

	if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
		refuse(request, MHD_HTTP_METHOD_NOT_ALLOWED, "this server is read-only");
	else if (is_refused && server->token)
		refuse(request, MHD_HTTP_UNAUTHORIZED,
		       "give the token, as a bearer token or as any user's password");
	else if (is_refused)
		refuse(request, MHD_HTTP_FORBIDDEN, refusal.message);
	else if (!route)
		refuse(request, MHD_HTTP_NOT_FOUND, "there is no such page; see /");
	else
		follow_route(server, route, request);
}

static void add_headers(struct MHD_Response *response, const struct request *request)
{
	const char *const headers[][2] = {
		{"Content-Type", request->content_type},
		{"Content-Disposition", request->disposition},
		{"Cache-Control", "no-store"},
		{"X-Content-Type-Options", "nosniff"},
		{"Content-Security-Policy",
		 request->has_scripts ? "frame-ancestors 'none'"
				      : "default-src 'none'; style-src 'unsafe-inline'; img-src "
					"data:; form-action 'self'; frame-ancestors 'none'"},
		{"Allow", request->status == MHD_HTTP_METHOD_NOT_ALLOWED ? "GET, HEAD" : NULL},
		{"WWW-Authenticate",
		 request->status == MHD_HTTP_UNAUTHORIZED ? "Basic realm=\"profbpf\"" : NULL},
		/* With this, go tool pprof shows an error's text. */
		{"X-Go-Pprof", request->status != MHD_HTTP_OK ? "1" : NULL},
	};

	for (size_t i = 0; i < ARRAY_SIZE(headers); i++)
		if (headers[i][1])
			library.MHD_add_response_header(response, headers[i][0], headers[i][1]);
}

static enum MHD_Result serve(void *context, struct MHD_Connection *connection, const char *path,
			     const char *method, const char *version, const char *upload,
			     size_t *upload_size, /* NOLINT: the library's type */
			     void **unused)
{
	struct server *server = context;
	auto_close int body = memfd_create("reply", MFD_CLOEXEC);
	struct request request = {server->options, server->stats, path,
				  output_file_adopt(dup(body), "the reply"), MHD_HTTP_OK};

	library.MHD_get_connection_values_n(connection, MHD_GET_ARGUMENT_KIND, add_parameter,
					    &request);
	answer(server, connection, method, &request);

	struct MHD_Response *response =
		output_file_flush(request.file, NULL)
			? library.MHD_create_response_from_fd64(lseek(body, 0, SEEK_CUR), body)
			: NULL;
	enum MHD_Result result = MHD_NO;

	if (response) {
		take_fd(&body);
		add_headers(response, &request);
		result = library.MHD_queue_response(connection, request.status, response);
		library.MHD_destroy_response(response);
	}
	output_file_destroy(request.file);
	vec_deinit(&request.parameters);
	stats_account(server->stats, ROLE_SERVER);
	return result;
}

bool run_server(const struct daemon_options *options, struct daemon_stats *stats, int listener,
		int channel, struct error *error)
{
	struct server server = {options, stats, .reading = PTHREAD_MUTEX_INITIALIZER};

	if (!LOAD_LIBRARY(HTTP_FUNCTIONS, "libmicrohttpd.so.12", "libmicrohttpd12", error) ||
	    (options->token_file && !(server.token = read_token(options->token_file, error))))
		return false;
	setpriority(PRIO_PROCESS, 0, NICENESS);
	mallopt(M_ARENA_MAX, 1);

	struct MHD_Daemon *daemon = library.MHD_start_daemon(
		MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL,
		NULL, serve, &server, MHD_OPTION_LISTEN_SOCKET, listener,
		MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
		IDLE_SECONDS, MHD_OPTION_THREAD_STACK_SIZE, THREAD_STACK_SIZE, MHD_OPTION_END);

	if (daemon) {
		send_message(channel, MESSAGE_STARTED, "", -1);
		while (receive_message(channel).kind)
			;
		library.MHD_stop_daemon(daemon);
	}
	free(server.token);
	return daemon || error_set(error, "cannot start serving on %s", options->listen);
}
