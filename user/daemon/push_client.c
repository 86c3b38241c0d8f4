#include "daemon/push_client.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#include "base/text.h"
#include "daemon/library.h"
#include "daemon/secrets.h"
#include "format/push_formats.h"

#define CONNECT_SECONDS 10L
#define REQUEST_SECONDS 30L
#define MAX_REPLY_SIZE (64 * KIB)
#define MAX_RETRY_AFTER 3600 /* seconds */

#undef curl_easy_setopt
#undef curl_easy_getinfo
// clang-format off
#define CURL_FUNCTIONS(X) \
	X(curl_easy_init) \
	X(curl_easy_setopt) \
	X(curl_easy_perform) \
	X(curl_easy_getinfo) \
	X(curl_easy_cleanup) \
	X(curl_easy_strerror) \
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

struct push_client {
	const struct daemon_options *options;
	CURL *handle;
	struct buffer own_headers, reply;
	char failure[CURL_ERROR_SIZE];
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

	auto_free char *url = endpoint_of(options);
	CURL *handle = client->handle = must_exist(library.curl_easy_init());

	library.curl_easy_setopt(handle, CURLOPT_URL, url);
	library.curl_easy_setopt(handle, CURLOPT_USERAGENT, "profbpf/" PROFBPF_VERSION);
	library.curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
	library.curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
	library.curl_easy_setopt(handle, CURLOPT_TIMEOUT, REQUEST_SECONDS);
	library.curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, client->failure);
	library.curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, keep_reply);
	library.curl_easy_setopt(handle, CURLOPT_WRITEDATA, &client->reply);
	library.curl_easy_setopt(handle, CURLOPT_SSLCERT, options->push_cert_file);
	if (options->push_ca_file) {
		library.curl_easy_setopt(handle, CURLOPT_CAINFO, options->push_ca_file);
		library.curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
	}
	return client;
}

void push_client_destroy(struct push_client *client)
{
	if (!client)
		return;
	if (client->handle)
		library.curl_easy_cleanup(client->handle);
	buffer_deinit(&client->own_headers);
	buffer_deinit(&client->reply);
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

static bool is_worth_retrying(enum push_format format, long status)
{
	if (format == PUSH_OTLP)
		return status == 429 || (status >= 502 && status <= 504);
	return status == 408 || status == 429 || status >= 500;
}

static struct push_reply judge(struct push_client *client, long status)
{
	enum push_format format = client->options->push_format;
	auto_buffer struct buffer message = {0};
	struct push_reply reply = {PUSH_REJECTED};
	curl_off_t seconds = 0;

	if (status / 100 == 2) {
		u64 rejected = format == PUSH_OTLP
				       ? read_otlp_reply(buffer_bytes(&client->reply), &message)
				       : 0;

		error_set(&reply.reason, "%" PRIu64 " of the profiles were not taken: %.300s",
			  rejected, buffer_string(&message));
		reply.outcome = rejected ? PUSH_REJECTED : PUSH_TAKEN;
		return reply;
	}
	if (is_worth_retrying(format, status))
		reply.outcome = PUSH_TRY_AGAIN;
	else if (status == 413)
		reply.outcome = PUSH_TOO_LARGE;
	library.curl_easy_getinfo(client->handle, CURLINFO_RETRY_AFTER, &seconds);
	reply.retry_after_ns = seconds > 0 ? min_u64(seconds, MAX_RETRY_AFTER) * NS_PER_SECOND : 0;
	error_set(&reply.reason, "HTTP %ld %.300s", status,
		  text_trim(buffer_string(&client->reply)));
	return reply;
}

struct push_reply push_client_send(struct push_client *client, struct bytes body)
{
	struct curl_slist *headers = list_headers(client);
	struct push_reply reply = {PUSH_TRY_AGAIN};
	long status = 0;

	client->reply.size = 0;
	library.curl_easy_setopt(client->handle, CURLOPT_HTTPHEADER, headers);
	library.curl_easy_setopt(client->handle, CURLOPT_POSTFIELDSIZE, (long)body.size);
	library.curl_easy_setopt(client->handle, CURLOPT_POSTFIELDS, body.data);

	CURLcode code = library.curl_easy_perform(client->handle);

	library.curl_slist_free_all(headers);
	if (code) {
		error_set(&reply.reason, "%s",
			  *client->failure ? client->failure : library.curl_easy_strerror(code));
		return reply;
	}
	library.curl_easy_getinfo(client->handle, CURLINFO_RESPONSE_CODE, &status);
	return judge(client, status);
}
