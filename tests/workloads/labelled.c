/*
 * labelled SECONDS, or a library with serve(): the routes, through profbpf.h, or with -DPOLAR or
 * -DOTEL through the least that those specifications ask for.
 */
#define _GNU_SOURCE 1
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FENCE() __asm__ volatile("" ::: "memory")

#if defined(POLAR)
struct label {
	size_t key_size;
	const char *key;
	size_t value_size;
	const char *value;
};

struct set {
	struct label *storage;
	size_t count, capacity;
};

uint32_t custom_labels_abi_version = POLAR;
__thread struct set *custom_labels_current_set;

/* One without a key is skipped, and of two with one key the first counts. */
static struct label labels[] = {{3, NULL, 1, "x"}, {5, "route"}, {5, "route", 5, "wrong"}};
static struct set set = {labels, 3, 3};

static void enter(const char *route)
{
	labels[1].value = route;
	labels[1].value_size = strlen(route);
	FENCE();
	custom_labels_current_set = &set;
}

#define ENTER(route) enter(route)
#define LEAVE() (custom_labels_current_set = NULL)
#define PREPARE() NULL

#elif defined(OTEL)
static struct {
	uint8_t trace_id[16], span_id[8], is_valid, flags;
	uint16_t size;
	char attributes[64];
} record = {{0xab, [15] = 1}, {0xcd, [7] = 2}};

__thread void *otel_thread_ctx_v1;

/* Of two with one key the last counts, and a key that has no name is skipped. */
static void enter(const char *route)
{
	static const char before[] = "\1\5wrong\7\1x\1";
	size_t size = strlen(route);

	memcpy(record.attributes, before, sizeof(before));
	record.attributes[sizeof(before) - 1] = (char)size;
	memcpy(record.attributes + sizeof(before), route, size + 1);
	record.size = sizeof(before) + size;
	FENCE();
	record.is_valid = 1;
}

static const char *publish(void)
{
	static char payload[] = "\x12\x26\x0a\x1athreadlocal.schema_version\x12\x08\x0a\x06tls_v1"
				"\x12\x34\x0a\x1dthreadlocal.attribute_key_map\x12\x13\x2a\x11"
				"\x0a\x06\x0a\x04user\x0a\x07\x0a\x05route";
	const struct {
		char signature[8];
		uint32_t version, size;
		uint64_t published_at;
		char *payload;
	} header = {"OTEL_CTX", 2, sizeof(payload) - 1, 1, payload};
	int fd = memfd_create("OTEL_CTX", 0);

	payload[0] = *(volatile char *)payload;
	if (!ftruncate(fd, sizeof(header)))
		memcpy(mmap(NULL, sizeof(header), PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0),
		       &header, sizeof(header));
	otel_thread_ctx_v1 = &record;
	return NULL;
}

#define ENTER(route) enter(route)
#define LEAVE() (*(volatile uint8_t *)&record.is_valid = 0)
#define PREPARE() publish()

#else
#include "../../include/profbpf.h"

#define ENTER(route) profbpf_tag("route", route)
#define LEAVE() profbpf_untag("route")
#define PREPARE() profbpf_lookup("tenant")
#endif

#include "routes.h"

__attribute__((visibility("default"))) const char *serve(double seconds);

const char *serve(double seconds)
{
	const char *tenant = PREPARE();

	SERVE_FOR(seconds);
	return tenant;
}

int main(int argc, char **argv)
{
	serve(seconds_argument(argc, argv, 1));
	return 0;
}
