#include "format/export.h"

bool write_svg(const struct export_request *request, struct error *error)
{
	return false;
}
