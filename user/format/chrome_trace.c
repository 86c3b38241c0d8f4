#include "format/export.h"

struct sink *create_chrome_trace(const struct export_request *request)
{
	return NULL;
}
