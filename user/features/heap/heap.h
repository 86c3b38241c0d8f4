/* What other features may use. */
#pragma once

#include "features/heap/analyzer.h"
