/*
 * libcurl and libmicrohttpd bring some thirty libraries with them. So only the process that needs
 * one loads it, and no other run pays for them in time or memory.
 */
#pragma once

#include <dlfcn.h>

#include "base/error.h"

/* Given a list X(function) ..., these make a struct of pointers, and fill one named `library`. */
#define DECLARE_FUNCTION(name) __typeof__(name) *name; /* NOLINT: a name */
#define LOAD_FUNCTION(name) &&(library.name = dlsym(handle, #name))

#define LOAD_LIBRARY(FUNCTIONS, file, package, error)                                              \
	({                                                                                         \
		void *handle = dlopen(file, RTLD_NOW);                                             \
		(handle FUNCTIONS(LOAD_FUNCTION)) ||                                               \
			error_set(error, "cannot load %s; install the package %s", file, package); \
	})
