#include "format/export.h"

struct sink *create_sqlite_export(const struct export_request *request)
{
	return NULL;
}
