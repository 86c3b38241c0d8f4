#include "planner/return_safety.h"

#include "base/text.h"
#include "planner/function_names.h"

/* The rest of what a walk can see through is left for the library functions at the bottom. */
#define MAX_NESTING (MAX_PENDING_RETURNS - 4)
#define UNSAFE (MAX_NESTING + 1)

/* These call nothing of the program's, and no thread can be cancelled in them. */
static const char harmless_functions[] =
	"abs,acos,aligned_alloc,asin,atan,atan2,atof,atoi,atol,bcmp,calloc,cbrt,ceil,clock,"
	"clock_gettime,cos,cosf,exp,exp2,expf,floor,fmax,fmin,fmod,free,getpid,getppid,gettid,"
	"gettimeofday,hypot,llround,log,log10,log2,logf,lrint,lround,malloc,memchr,memcmp,memcpy,"
	"memmem,memmove,mempcpy,memrchr,memset,posix_memalign,pow,powf,pthread_getspecific,"
	"pthread_self,rand,rand_r,random,realloc,round,sin,sincos,sinf,snprintf,sprintf,sqrt,sqrtf,"
	"stpcpy,strcasecmp,strcat,strchr,strcmp,strcpy,strcspn,strdup,strlen,strncasecmp,strncmp,"
	"strncpy,strndup,strnlen,strpbrk,strrchr,strspn,strstr,strtod,strtol,strtoll,strtoul,"
	"strtoull,tan,tanh,time,tolower,toupper,trunc,vsnprintf,__ctype_b_loc,__ctype_tolower_loc,"
	"__ctype_toupper_loc,__errno_location,__memcpy_chk,__memmove_chk,__memset_chk,"
	"__snprintf_chk,__sprintf_chk,__strcpy_chk,__tls_get_addr,__vsnprintf_chk";
/* The process ends in these. */
static const char fatal_functions[] = "abort,__assert_fail,__stack_chk_fail,__stack_chk_fail_local";

static bool has_listed_name(const char *list, const char *symbol)
{
	auto_free char *name = must_exist(strndup(symbol, strcspn(symbol, "@")));

	return is_listed(list, name);
}

bool is_harmless_import(const struct binary *binary, u64 address)
{
	const char *import = import_at(binary, address);

	return import && has_listed_name(harmless_functions, import);
}

static bool touches_return_address(const struct step *step, u32 rule)
{
	bool is_from_cfa_register =
		step->traits.stack_base == (rule_kind(rule) == RULE_SP ? REGISTER_SP : REGISTER_BP);
	bool pops = step->plain.effect == EFFECT_POP_BP ||
		    (step->plain.effect == EFFECT_GROW && step->plain.amount < 0);

	return (is_from_cfa_register && step->traits.stack_offset == (i64)rule_offset(rule) - 8) ||
	       (pops && is_empty_frame(rule));
}

static bool is_plain(const struct binary *binary, const struct step *step)
{
	u32 rule = rule_at(binary, step->plain.address);

	if (step->plain.flow == FLOW_PADDING || step->plain.flow == FLOW_TRAP)
		return true;
	return (rule_kind(rule) == RULE_SP || rule_kind(rule) == RULE_BP) &&
	       !touches_return_address(step, rule) && !step->traits.enters_kernel &&
	       step->plain.effect != EFFECT_LOSE_SP &&
	       (step->plain.flow != FLOW_RETURN || is_empty_frame(rule)) &&
	       (step->plain.flow != FLOW_CALL || step->plain.target);
}

static u64 nesting_of(struct return_safety *safety, u64 entry, u64 callers);

static u64 nesting_within(struct return_safety *safety, const struct function_body *body,
			  u64 callers)
{
	u64 deepest = body->has_indirect_tail_call ? UNSAFE : 0;

	vec_for_each(part, &body->parts) {
		vec_for_each(step, &part->steps) {
			if (deepest >= UNSAFE ||
			    (step->is_reached && !is_plain(safety->binary, step)))
				return UNSAFE;
			if (step->is_reached && step->plain.flow == FLOW_CALL)
				deepest = max_u64(deepest,
						  nesting_of(safety, step->plain.target, callers));
		}
	}
	vec_for_each(tail_call, &body->tail_calls)
		if (deepest < UNSAFE)
			deepest = max_u64(deepest, nesting_of(safety, tail_call->target, callers));
	return deepest;
}

/* How many calls can be open at once, from this one down; UNSAFE if it is not safe. */
static u64 nesting_of(struct return_safety *safety, u64 entry, u64 callers)
{
	const struct binary *binary = safety->binary;
	const struct symbol *symbol = symbols_at(&binary->symbols, entry);
	u64 nesting = map_get(&safety->verdicts, entry);

	if (nesting)
		return nesting;
	if (is_harmless_import(binary, entry) ||
	    (symbol && has_listed_name(fatal_functions, symbol->name)))
		return 1;
	if (import_at(binary, entry) || callers == MAX_NESTING)
		return UNSAFE;

	auto_body struct function_body body = {0};

	/* Meeting it again on the way down is recursion. */
	map_put(&safety->verdicts, entry, UNSAFE);
	if (!function_body_init(&body, binary, entry))
		return UNSAFE;
	nesting = min_u64(nesting_within(safety, &body, callers + 1) + 1, UNSAFE);
	map_put(&safety->verdicts, entry, nesting);
	return nesting;
}

bool is_safe_to_probe_return(struct return_safety *safety, u64 entry)
{
	return nesting_of(safety, entry, 0) < UNSAFE;
}

void return_safety_deinit(struct return_safety *safety)
{
	map_deinit(&safety->verdicts);
}

bool may_switch_stacks(const struct binary *binary)
{
	/* OpenSSL, which most servers link, switches only when asked to and never in a handler. */
	if (starts_with(path_basename(binary->source->path), "libcrypto.so"))
		return uses_any(binary, "sigaltstack");
	return is_built_by_go(binary) ||
	       uses_any(binary, "sigaltstack,swapcontext,setcontext,jump_fcontext");
}
