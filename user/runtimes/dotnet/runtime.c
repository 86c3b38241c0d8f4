#include "model/runtime.h"
#include "process/unwinder.h"

static const struct unwinder unwinder = {
	.jit = {".NET", "libcoreclr.so", "start it with DOTNET_PerfMapEnabled=1"},
};

const struct runtime dotnet_runtime = {.name = "dotnet", .unwinder = &unwinder};
