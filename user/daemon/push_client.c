#include "daemon/push_client.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#include "base/text.h"
#include "daemon/library.h"
#include "options/secrets.h"
#include "output/push/formats.h"

#define CONNECT_SECONDS 10L
#define REQUEST_SECONDS 30L
#define POLLING_MS 1000
#define MAX_REPLY_SIZE (64 * KIB)
#define MAX_RETRY_AFTER 3600 /* seconds */

#undef curl_easy_setopt
#undef curl_easy_getinfo
// clang-format off
#define CURL_FUNCTIONS(X) \
	X(curl_easy_init) \
	X(curl_easy_setopt) \
	X(curl_easy_getinfo) \
	X(curl_easy_cleanup) \
	X(curl_easy_strerror) \
	X(curl_multi_init) \
	X(curl_multi_add_handle) \
	X(curl_multi_perform) \
	X(curl_multi_poll) \
	X(curl_multi_info_read) \
	X(curl_multi_remove_handle) \
	X(curl_multi_cleanup) \
	X(curl_slist_append) \
	X(curl_slist_free_all)
// clang-format on

static struct {
	CURL_FUNCTIONS(DECLARE_FUNCTION)
} library;

static const struct backend {
	const char *path;
	const char *headers[2];
} backends[] = {
	[PUSH_PYROSCOPE] = {"/push.v1.PusherService/Push",
			    {"Content-Type: application/proto", "Connect-Protocol-Version: 1"}},
	[PUSH_OTLP] = {"/v1development/profiles",
		       {"Content-Type: application/x-protobuf", "Content-Encoding: gzip"}},
};

struct transfer {
	CURL *handle;
	struct curl_slist *headers;
	struct buffer reply;
	size_t body_size;
	char failure[CURL_ERROR_SIZE];
};

struct push_client {
	const struct daemon_options *options;
	CURLM *pool;
	struct buffer own_headers;
	struct transfer transfers[PUSH_LANES];
	size_t in_flight;
};

static size_t keep_reply(const char *data, size_t one, size_t size, void *context)
{
	struct buffer *reply = context;

	buffer_append(reply, data, min_u64(size, MAX_REPLY_SIZE - reply->size));
	return size;
}

static char *endpoint_of(const struct daemon_options *options)
{
	const char *path = backends[options->push_format].path, *url = options->push_url;
	int size = (int)strlen(url);

	while (url[size - 1] == '/')
		size--;
	return xasprintf("%.*s%s", size, url, strstr(url, path) ? "" : path);
}

static void transfer_init(struct transfer *transfer, const struct daemon_options *options)
{
	auto_free char *url = endpoint_of(options);
	CURL *handle = transfer->handle = must_exist(library.curl_easy_init());

	library.curl_easy_setopt(handle, CURLOPT_URL, url);
	library.curl_easy_setopt(handle, CURLOPT_USERAGENT, "profbpf/" PROFBPF_VERSION);
	library.curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
	library.curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
	library.curl_easy_setopt(handle, CURLOPT_TIMEOUT, REQUEST_SECONDS);
	library.curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, transfer->failure);
	library.curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, keep_reply);
	library.curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer->reply);
	library.curl_easy_setopt(handle, CURLOPT_SSLCERT, options->push_cert_file);
	if (options->push_ca_file) {
		library.curl_easy_setopt(handle, CURLOPT_CAINFO, options->push_ca_file);
		library.curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
	}
}

struct push_client *push_client_create(const struct daemon_options *options, struct error *error)
{
	struct push_client *client = NEW(struct push_client);

	client->options = options;
	if (!LOAD_LIBRARY(CURL_FUNCTIONS, "libcurl.so.4", "libcurl4", error) ||
	    (options->push_headers_file &&
	     !read_headers(options->push_headers_file, &client->own_headers, error))) {
		push_client_destroy(client);
		return NULL;
	}
	for (size_t lane = 0; lane < PUSH_LANES; lane++)
		transfer_init(&client->transfers[lane], options);
	client->pool = must_exist(library.curl_multi_init());
	return client;
}

void push_client_destroy(struct push_client *client)
{
	if (!client)
		return;
	for (size_t lane = 0; client->pool && lane < PUSH_LANES; lane++) {
		library.curl_easy_cleanup(client->transfers[lane].handle);
		buffer_deinit(&client->transfers[lane].reply);
	}
	if (client->pool)
		library.curl_multi_cleanup(client->pool);
	buffer_deinit(&client->own_headers);
	free(client);
}

/* The file is read each time, as tokens expire. While it cannot be, the last headers stand. */
static struct curl_slist *list_headers(struct push_client *client)
{
	const struct daemon_options *options = client->options;
	struct curl_slist *list = library.curl_slist_append(NULL, "Expect:");
	struct buffer *own = &client->own_headers, fresh = {0};

	if (options->push_headers_file && read_headers(options->push_headers_file, &fresh, NULL)) {
		own->size = 0;
		buffer_append(own, fresh.data, fresh.size);
	}
	buffer_deinit(&fresh);
	for (size_t i = 0; i < ARRAY_SIZE(backends->headers); i++)
		list = library.curl_slist_append(list, backends[options->push_format].headers[i]);
	for (size_t at = 0; at < own->size; at += strlen((char *)own->data + at) + 1)
		list = library.curl_slist_append(list, (char *)own->data + at);
	return must_exist(list);
}

void push_client_send(struct push_client *client, size_t lane, struct bytes body)
{
	struct transfer *transfer = &client->transfers[lane];

	transfer->headers = list_headers(client);
	transfer->reply.size = 0;
	transfer->body_size = body.size;
	library.curl_easy_setopt(transfer->handle, CURLOPT_HTTPHEADER, transfer->headers);
	library.curl_easy_setopt(transfer->handle, CURLOPT_POSTFIELDSIZE, (long)body.size);
	library.curl_easy_setopt(transfer->handle, CURLOPT_POSTFIELDS, body.data);
	if (library.curl_multi_add_handle(client->pool, transfer->handle))
		must_exist(NULL);
	client->in_flight++;
}

static enum push_outcome outcome_of(enum push_format format, long status, const char *text)
{
	/* Pyroscope has no status of its own for a limit on size, or on the number of series. */
	if (status == 413 || (status == 400 && (strstr(text, "exceeds the size limit") ||
						strstr(text, "exceeds the samples count limit") ||
						strstr(text, "payload size exceeds limit"))))
		return PUSH_TOO_LARGE;
	if (status == 429)
		return strstr(text, "active series limit") ? PUSH_REJECTED : PUSH_THROTTLED;
	if (status < 400 || status == 401 || (status >= 403 && status <= 407) || status == 415)
		return PUSH_DENIED;
	if (format == PUSH_OTLP)
		return status >= 502 && status <= 504 ? PUSH_TRY_AGAIN : PUSH_REJECTED;
	return status == 408 || status >= 500 ? PUSH_TRY_AGAIN : PUSH_REJECTED;
}

static void classify_success(enum push_format format, struct transfer *transfer,
			     struct push_reply *reply)
{
	auto_buffer struct buffer message = {0};
	const char *type = NULL;

	library.curl_easy_getinfo(transfer->handle, CURLINFO_CONTENT_TYPE, &type);
	if (type && starts_with(type, "text/html")) {
		reply->outcome = PUSH_DENIED;
		error_set(&reply->reason, "the reply is a web page, such as one to log in; check "
					  "--push and --push-headers");
	} else if (format == PUSH_OTLP &&
		   read_otlp_reply(buffer_bytes(&transfer->reply), &message)) {
		reply->outcome = PUSH_REJECTED;
		error_set(&reply->reason, "a profile was not taken: %.300s",
			  buffer_string(&message));
	} else {
		reply->outcome = PUSH_TAKEN;
	}
}

static void classify_failure(enum push_format format, struct transfer *transfer, long status,
			     struct push_reply *reply)
{
	const char *text = text_trim(buffer_string(&transfer->reply));
	curl_off_t seconds = 0;

	library.curl_easy_getinfo(transfer->handle, CURLINFO_RETRY_AFTER, &seconds);
	reply->outcome = outcome_of(format, status, text);
	reply->may_be_stored = status == 408 || status == 500 || status == 502 || status == 504;
	reply->retry_after_ns = seconds > 0 ? min_u64(seconds, MAX_RETRY_AFTER) * NS_PER_SECOND : 0;
	error_set(&reply->reason, "HTTP %ld%s%.300s%s", status, *text ? " " : "", text,
		  reply->outcome != PUSH_DENIED	   ? ""
		  : status == 401 || status == 403 ? "; check the credentials in --push-headers"
						   : "; check --push and --push-format");
}

static void classify_reply(enum push_format format, struct transfer *transfer, CURLcode code,
			   struct push_reply *reply)
{
	curl_off_t sent = 0;
	long status = 0;

	library.curl_easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &status);
	library.curl_easy_getinfo(transfer->handle, CURLINFO_SIZE_UPLOAD_T, &sent);
	/* The status stands even if the rest of the reply did not come. */
	if (status / 100 == 2) {
		classify_success(format, transfer, reply);
	} else if (status >= 300) {
		classify_failure(format, transfer, status, reply);
	} else {
		reply->outcome = PUSH_TRY_AGAIN;
		reply->may_be_stored = (size_t)sent >= transfer->body_size;
		error_set(&reply->reason, "%s",
			  *transfer->failure ? transfer->failure
					     : library.curl_easy_strerror(code));
	}
}

bool push_client_receive(struct push_client *client, struct push_reply *reply)
{
	const CURLMsg *ended;
	int count;

	if (!client->in_flight)
		return false;
	for (;; library.curl_multi_poll(client->pool, NULL, 0, POLLING_MS, NULL)) {
		library.curl_multi_perform(client->pool, &count);
		ended = library.curl_multi_info_read(client->pool, &count);
		if (ended)
			break;
	}

	struct transfer *transfer = client->transfers;

	while (transfer->handle != ended->easy_handle)
		transfer++;
	*reply = (struct push_reply){.lane = transfer - client->transfers};
	classify_reply(client->options->push_format, transfer, ended->data.result, reply);
	library.curl_multi_remove_handle(client->pool, transfer->handle);
	library.curl_slist_free_all(transfer->headers);
	client->in_flight--;
	return true;
}
