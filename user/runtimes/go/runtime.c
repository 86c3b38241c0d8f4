#include "base/text.h"
#include "features/awaits/hooks.h"
#include "features/coroutines/hooks.h"
#include "features/heap/hooks.h"
#include "features/labels/hooks.h"
#include "model/language.h"

/* Its packages have no domain, and their files lie in directories of their own names. */
static bool is_in_standard_library(const char *function, const char *file)
{
	static const char packages[] =
		"archive,bufio,bytes,cmp,compress,container,context,crypto,database,debug,embed,"
		"encoding,errors,expvar,flag,fmt,go,hash,html,image,index,internal,io,iter,log,"
		"maps,math,mime,net,os,path,plugin,reflect,regexp,runtime,slices,sort,strconv,"
		"strings,sync,syscall,testing,text,time,unicode,unique,vendor,weak";
	auto_free char *directory = xasprintf("/src/%.*s/", (int)strcspn(function, "./"), function);

	return (ends_with(file, ".go") || ends_with(file, ".s")) &&
	       is_word_of(packages, function, "./") &&
	       (strstr(file, directory) || starts_with(file, directory + strlen("/src/")) ||
		strstr(file, "runtime/"));
}

/* With -trimpath, a module's files have its version in their paths. */
static bool is_in_library(const char *function, const char *file)
{
	return is_in_standard_library(function, file) ||
	       (ends_with(file, ".go") && strstr(file, "@v") && !starts_with(function, "main."));
}

static const struct language_facts language = {
	.name = "Go",
	.library_directories = (const char *const[]){"/pkg/mod/", NULL},
	.runtime_functions = (const char *const[]){"runtime.", "time.", NULL},
	.is_in_library = is_in_library,
	.memory_profile_pattern = "^heap profile: .* @ heap/",
};

extern const struct label_hooks go_labels;
extern const struct toolchain go_toolchain;
extern const struct coroutine_hooks go_coroutines;
extern const struct task_reader go_tasks;
extern const struct heap_hooks go_heap;

const struct runtime go_runtime = {
	.name = "go",
	.language = &language,
	.toolchain = &go_toolchain,
	.hooks = {{&labels_feature, &go_labels},
		  {&coroutines_feature, &go_coroutines},
		  {&awaits_feature, &go_tasks},
		  {&heap_feature, &go_heap}},
};
