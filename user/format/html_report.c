#include "format/export.h"

struct sink *create_html_report(const struct export_request *request)
{
	return NULL;
}
