#include "os/outlet.h"

#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "os/clock.h"
#include "os/output_file.h"
#include "os/thread.h"

#define MAX_QUEUED (16 * MIB)
#define CONNECT_SECONDS 5
#define MAX_STALL NS_PER_SECOND /* at the end */
#define MAX_LINGER (10 * NS_PER_SECOND)
#define LINGER_STEP_US 2000
#define FILE_CHUNK MIB

struct outlet {
	struct output_file *file; /* NULL for a socket */
	int fd;
	size_t chunk_size;
	size_t heading_size;
	u64 refused, sent; /* lines */
	pthread_t thread;
	bool has_thread;
	struct buffer writing; /* the thread's own */

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct buffer queue;
	bool is_closing;

	_Atomic size_t unwritten; /* bytes */
	_Atomic u64 written;	  /* lines */
	_Atomic int failure;
};

static int connect_to(int family, const struct sockaddr *address, socklen_t size)
{
	auto_close int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct timeval limit = {CONNECT_SECONDS}, none = {0};

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) ||
	    connect(fd, address, size) ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &none, sizeof(none))) {
		errno = errno == EINPROGRESS || errno == EAGAIN ? ETIMEDOUT : errno;
		return -1;
	}
	return take_fd(&fd);
}

static bool connect_unix(struct outlet *outlet, const char *path, struct error *error)
{
	auto_close int found = output_socket_find(path, error);
	struct sockaddr_un address = {AF_UNIX};

	if (found < 0)
		return false;
	/* By now the path could lead to another socket than the one that was checked. */
	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", found);
	outlet->fd = connect_to(AF_UNIX, (struct sockaddr *)&address, sizeof(address));
	return true;
}

static bool connect_tcp(struct outlet *outlet, const char *place, struct error *error)
{
	auto_free char *copy = xstrdup(place);
	char *host = copy, *colon = strrchr(copy, ':');
	struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM};
	u64 port;

	if (!colon || colon == copy || !parse_number(colon + 1, 1, UINT16_MAX, &port))
		return error_set(error, "cannot stream to tcp:%s, as that is not tcp:HOST:PORT",
				 place);
	*colon = '\0';
	if (*host == '[' && colon[-1] == ']') {
		host++;
		colon[-1] = '\0';
	}

	int failure = getaddrinfo(host, colon + 1, &hints, &found);

	if (failure)
		return error_set(error, "cannot stream to tcp:%s: %s", place,
				 gai_strerror(failure));
	for (const struct addrinfo *next = found; next && outlet->fd < 0; next = next->ai_next)
		outlet->fd = connect_to(next->ai_family, next->ai_addr, next->ai_addrlen);
	freeaddrinfo(found);
	return true;
}

/* If only connecting fails, it returns true, with no descriptor and errno set. */
static bool open_destination(struct outlet *outlet, const char *destination, struct error *error)
{
	if (starts_with(destination, "unix:"))
		return connect_unix(outlet, destination + strlen("unix:"), error);
	if (starts_with(destination, "tcp:"))
		return connect_tcp(outlet, destination + strlen("tcp:"), error);
	outlet->file = output_file_create(destination, error);
	outlet->fd = outlet->file ? outlet->file->fd : -1;
	return outlet->file;
}

struct outlet *outlet_create(const char *destination, struct error *error)
{
	struct outlet *outlet = NEW(struct outlet);
	struct stat status;

	*outlet = (struct outlet){
		.fd = -1, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
	if (open_destination(outlet, destination, error) && outlet->fd < 0)
		error_set(error, "cannot stream to %s: %s; its reader must be listening first",
			  destination, describe_errno(errno));
	if (outlet->fd < 0) {
		outlet_destroy(outlet);
		return NULL;
	}
	/* A pipe takes that much whole, so a command's own output cannot get into a line. */
	outlet->chunk_size =
		!fstat(outlet->fd, &status) && S_ISREG(status.st_mode) ? FILE_CHUNK : PIPE_BUF;
	return outlet;
}

static u64 count_lines(struct bytes text)
{
	u64 count = 0;

	for (const u8 *end; text.size && (end = memchr(text.data, '\n', text.size)); count++)
		bytes_take(&text, end + 1 - text.data);
	return count;
}

static struct bytes take_whole_lines(struct bytes *text, size_t size)
{
	if (text->size <= size)
		return bytes_take(text, text->size);

	const u8 *end = memrchr(text->data, '\n', size) ?: memchr(text->data, '\n', text->size);

	return bytes_take(text, end ? (size_t)(end + 1 - text->data) : text->size);
}

static bool write_taken(struct outlet *outlet)
{
	for (struct bytes rest = buffer_bytes(&outlet->writing); rest.size;) {
		struct bytes chunk = take_whole_lines(&rest, outlet->chunk_size);

		pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
		if (!write_all(outlet->fd, chunk.data, chunk.size))
			outlet->failure = errno;
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
		if (outlet->failure)
			return false;

		size_t heading = min_u64(outlet->heading_size, chunk.size);

		outlet->heading_size -= heading;
		outlet->written += count_lines(bytes_from(chunk, heading));
		outlet->unwritten -= chunk.size;
	}
	return true;
}

static void *run_writing(void *context)
{
	struct outlet *outlet = context;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	pthread_setname_np(pthread_self(), "profbpf-stream");
	do {
		struct buffer emptied = outlet->writing;

		emptied.size = 0;
		pthread_mutex_lock(&outlet->lock);
		while (!outlet->queue.size && !outlet->is_closing)
			pthread_cond_wait(&outlet->changed, &outlet->lock);
		outlet->writing = outlet->queue;
		outlet->queue = emptied;
		pthread_mutex_unlock(&outlet->lock);
	} while (outlet->writing.size && write_taken(outlet));
	return NULL;
}

static void enqueue(struct outlet *outlet, struct bytes text)
{
	outlet->unwritten += text.size;
	pthread_mutex_lock(&outlet->lock);
	buffer_append(&outlet->queue, text.data, text.size);
	pthread_mutex_unlock(&outlet->lock);
	pthread_cond_signal(&outlet->changed);
}

bool outlet_start(struct outlet *outlet, struct bytes heading, struct error *error)
{
	if (outlet->file && !output_file_publish(outlet->file, error))
		return false;
	outlet->heading_size = heading.size;
	enqueue(outlet, heading);
	outlet->has_thread = start_thread(&outlet->thread, run_writing, outlet, error);
	return outlet->has_thread;
}

bool outlet_has_room(struct outlet *outlet)
{
	bool has_room = outlet->unwritten < MAX_QUEUED && !outlet->failure;

	outlet->refused += !has_room;
	return has_room;
}

void outlet_send(struct outlet *outlet, struct bytes lines)
{
	outlet->sent += count_lines(lines);
	enqueue(outlet, lines);
}

static void stop_writing(struct outlet *outlet)
{
	if (!outlet->has_thread)
		return;
	pthread_mutex_lock(&outlet->lock);
	outlet->is_closing = true;
	pthread_mutex_unlock(&outlet->lock);
	pthread_cond_signal(&outlet->changed);
	if (outlet->unwritten && !outlet->failure)
		pthread_cancel(outlet->thread);
	pthread_join(outlet->thread, NULL);
	outlet->has_thread = false;
}

struct outlet_stats outlet_finish(struct outlet *outlet, struct bytes ending)
{
	u64 began = monotonic_now(), moved_at = began;

	enqueue(outlet, ending);
	for (size_t left = outlet->unwritten; left && !outlet->failure; left = outlet->unwritten) {
		usleep(LINGER_STEP_US);

		u64 now = monotonic_now();

		moved_at = outlet->unwritten < left ? now : moved_at;
		if (outlet->chunk_size != FILE_CHUNK &&
		    (now > moved_at + MAX_STALL || now > began + MAX_LINGER))
			break;
	}
	stop_writing(outlet);
	return (struct outlet_stats){outlet->refused + outlet->sent -
					     min_u64(outlet->sent, outlet->written),
				     outlet->failure};
}

void outlet_destroy(struct outlet *outlet)
{
	if (!outlet)
		return;
	stop_writing(outlet);
	if (!outlet->file)
		cleanup_fd(&outlet->fd);
	output_file_destroy(outlet->file);
	buffer_deinit(&outlet->queue);
	buffer_deinit(&outlet->writing);
	free(outlet);
}
