#include "pipeline/order.h"

static void index_records(struct order *order, struct bytes records)
{
	while (records.size) {
		const struct record_header *header = (const void *)records.data;

		vec_push(&order->sorted, {header->time, order->sorted.count, header});
		bytes_take(&records, header->size);
	}
}

static int compare_records(const void *left, const void *right)
{
	const struct ordered_record *a = left, *b = right;

	return COMPARE(a->time, b->time) ?: COMPARE(a->arrival, b->arrival);
}

/*
 * Nearly all records come in order. Those that would break it are set aside, sorted by themselves,
 * and merged back in.
 */
static void sort_records(struct order *order)
{
	struct ordered_record *records = order->sorted.items;
	size_t kept = 0, end = order->sorted.count;

	order->strays.count = 0;
	vec_for_each(record, &order->sorted) {
		if (!kept || record->time >= records[kept - 1].time) {
			records[kept++] = *record;
			continue;
		}
		/* Either may be the one that is far out of place. */
		vec_push(&order->strays, *record);
		vec_push(&order->strays, records[--kept]);
	}
	vec_sort(&order->strays, compare_records);
	while (order->strays.count) {
		if (kept && compare_records(&records[kept - 1], vec_last(&order->strays)) > 0)
			records[--end] = records[--kept];
		else
			records[--end] = order->strays.items[--order->strays.count];
	}
}

void order_release(struct order *order, struct bytes records, u64 until, record_visitor *visit,
		   void *context)
{
	struct buffer still_held = order->spare;

	order->sorted.count = still_held.size = 0;
	index_records(order, buffer_bytes(&order->held));
	index_records(order, records);
	sort_records(order);
	vec_for_each(record, &order->sorted) {
		if (record->time <= until)
			visit(context, record->header);
		else
			buffer_append(&still_held, record->header, record->header->size);
	}
	order->spare = order->held;
	order->held = still_held;
}

void order_deinit(struct order *order)
{
	buffer_deinit(&order->held);
	buffer_deinit(&order->spare);
	vec_deinit(&order->sorted);
	vec_deinit(&order->strays);
}
