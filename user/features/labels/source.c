#include "collect/source.h"

static const struct record_type record_types[] = {
	{RECORD_LABELS, DROP_EVENT},
	{RECORD_WAIT_LABELS, DROP_EVENT},
	{RECORD_PROBE_LABELS, DROP_EVENT},
	{0},
};

const struct source labels_source = {.records = record_types};
