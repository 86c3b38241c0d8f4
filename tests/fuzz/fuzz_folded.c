#include "fuzz_inputs.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	fuzz_import(INPUT_FOLDED, data, size);
	return 0;
}
