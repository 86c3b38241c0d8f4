/* A small pretend service for `make demo`: it parses, searches and sorts, and has one slow spot. */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PRODUCTS 2000
#define LIFETIME_SECONDS 60
#define APART __attribute__((noinline))

struct product {
	char name[32];
	double price, score;
};

static struct product catalog[PRODUCTS];
static volatile double result;

APART static const struct product *find_product(const char *name)
{
	for (int i = 0; i < PRODUCTS; i++)
		if (!strcmp(catalog[i].name, name))
			return &catalog[i];
	return NULL;
}

APART static void handle_checkout(unsigned *seed)
{
	char name[32];

	for (int item = 0; item < 60; item++) {
		snprintf(name, sizeof(name), "product-%d", rand_r(seed) % PRODUCTS);
		result += find_product(name)->price;
	}
}

static int compare_scores(const void *left, const void *right)
{
	const struct product *a = left, *b = right;

	return (a->score < b->score) - (a->score > b->score);
}

APART static void rank_products(struct product *products, double budget)
{
	for (int i = 0; i < PRODUCTS; i++)
		products[i].score = exp(-fabs(products[i].price - budget) / 50);
	qsort(products, PRODUCTS, sizeof(*products), compare_scores);
	result += products[0].score;
}

APART static void handle_search(unsigned *seed)
{
	static struct product products[PRODUCTS];

	memcpy(products, catalog, sizeof(products));
	rank_products(products, rand_r(seed) % 500);
	result += products[0].price;
}

static void *write_access_log(void *unused)
{
	FILE *log = fopen("/dev/null", "w");

	for (; log && !ferror(log); usleep(1000)) {
		for (int line = 0; line < 200; line++) {
			fprintf(log, "GET /search %.3f\n", result);
			fflush(log);
		}
	}
	return NULL;
}

int main(void)
{
	unsigned seed = 1;
	pthread_t logger;

	alarm(LIFETIME_SECONDS);
	for (int i = 0; i < PRODUCTS; i++) {
		snprintf(catalog[i].name, sizeof(catalog[i].name), "product-%d", i);
		catalog[i].price = rand_r(&seed) % 50000 / 100.0;
	}
	pthread_create(&logger, NULL, write_access_log, NULL);
	for (;;) {
		handle_checkout(&seed);
		handle_search(&seed);
	}
}
