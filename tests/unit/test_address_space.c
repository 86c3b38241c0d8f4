#include "pipeline/order.h"
#include "process/address_space.h"
#include "unit.h"

#define PAGES 64

struct page {
	bool is_mapped;
	struct binary *binary;
	u64 offset;
	u64 replaced_at;
};

static void assert_page(const struct address_space *space, u64 address, const struct page *page)
{
	const struct mapping *mapping = address_space_find(space, address);

	assert_int_equal(!!mapping, page->is_mapped);
	if (!mapping)
		return;
	assert_ptr_equal(mapping->binary, page->binary);
	if (page->binary)
		assert_int_equal(mapping->offset + address - mapping->start, page->offset);
	if (page->replaced_at)
		assert_true(address_space_replaced_since(space, address, page->replaced_at - 1));
}

static void it_agrees_with_a_list_of_pages(void **state)
{
	static struct binary binaries[2];
	u64 seed = 4;

	for (int round = 0; round < 200; round++) {
		struct address_space space = {0};
		struct page pages[PAGES] = {0};

		for (u64 time = 1; time < 40; time++) {
			u64 start = random_below(&seed, PAGES), which = random_below(&seed, 3);
			struct mapping mapping = {
				start, min_u64(start + 1 + random_below(&seed, 12), PAGES),
				start + 100 * random_below(&seed, 2),
				which < 2 ? &binaries[which] : NULL};

			address_space_map(&space, mapping, time);
			for (u64 at = mapping.start; at < mapping.end; at++) {
				struct page page = {true, mapping.binary,
						    mapping.offset + at - start,
						    pages[at].replaced_at};

				if (pages[at].is_mapped &&
				    (page.binary != pages[at].binary ||
				     (page.binary && page.offset != pages[at].offset)))
					page.replaced_at = time;
				pages[at] = page;
			}
			for (u64 at = 0; at < PAGES; at++) {
				assert_page(&space, at, &pages[at]);
				assert_false(address_space_replaced_since(&space, at, time));
			}
		}
		address_space_deinit(&space);
	}
}

static void mapping_the_same_code_again_replaces_nothing(void **state)
{
	static struct binary binary;
	struct address_space space = {0};

	address_space_map(&space, (struct mapping){0x1000, 0x9000, 0, &binary}, 1);
	address_space_map(&space, (struct mapping){0x3000, 0x4000, 0x2000, &binary}, 2);
	assert_int_equal(space.mappings.count, 1);
	assert_false(address_space_replaced_since(&space, 0x3000, 1));
	address_space_clear(&space, 3);
	assert_null(address_space_find(&space, 0x3000));
	assert_true(address_space_replaced_since(&space, 0x3000, 2));
	address_space_deinit(&space);
}

static void collect_id(void *context, const struct record_header *record)
{
	buffer_uint(context, record->tid, 1);
}

static void records_leave_in_order_and_wait_until_due(void **state)
{
#define RECORD(at, id)                                                          \
	{                                                                       \
		.time = (at), .size = sizeof(struct record_header), .tid = (id) \
	}
	const struct record_header first[] = {RECORD(30, 'e'), RECORD(10, 'a'), RECORD(20, 'b'),
					      RECORD(20, 'c')};
	const struct record_header second[] = {RECORD(30, 'f'), RECORD(5, 'd'), RECORD(99, 'g')};
	auto_buffer struct buffer seen = {0};
	struct order order = {0};

	order_release(&order, bytes_of(first, sizeof(first)), 25, collect_id, &seen);
	assert_string_equal(buffer_string(&seen), "abc");
	order_release(&order, bytes_of(second, sizeof(second)), 50, collect_id, &seen);
	assert_string_equal(buffer_string(&seen), "abcdef"); /* d is late, and still comes */
	order_deinit(&order);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_agrees_with_a_list_of_pages),
		cmocka_unit_test(mapping_the_same_code_again_replaces_nothing),
		cmocka_unit_test(records_leave_in_order_and_wait_until_due),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
