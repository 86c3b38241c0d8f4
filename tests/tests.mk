# Tests, benchmarks and linters. Whatever runs as root writes nothing into the checkout.

GUESTS := $(addprefix guests-,6.1 arm64 6.12 6.18 newest)

.PHONY: test test-unit test-c test-busy test-full test-kernels $(GUESTS) arm64 \
	budget budget-x86_64 budget-arm64 bench soak lint lint-c lint-scripts format

SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
LIBRARY_SOURCES := $(filter-out user/cli/main.c,$(SOURCES))
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/fuzz/%,$(wildcard tests/fuzz/*.c))
BENCH_TOOLS := $(patsubst tests/bench/%.c,$(BUILD)/bench/%,$(wildcard tests/bench/*.c))

TESTED = $(BUILD)
PYTHON = MAKEFLAGS= PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=tests PROFBPF_BUILD=$(abspath $(TESTED)) /usr/bin/python3
PYTEST = $(PYTHON) -m pytest -q --durations=5 --durations-min=5 $(PYTEST_FLAGS)
# Tests spend half of their time waiting, so two run for each CPU.
PYTEST_PARALLEL = $(PYTEST) -n $$((2 * $$(nproc))) --dist loadgroup
NEED_ROOT = @[ "$$(id -u)" = 0 ] || { echo "This loads BPF programs; run: sudo make $@" >&2; exit 1; }

$(eval $(call compile_into,checked,$$(CC) -O1 -g1 $$(SANITIZERS)))
$(eval $(call compile_into,fuzzing,$$(CLANG) -O1 -g1 $$(SANITIZERS) -fsanitize=fuzzer-no-link))

$(BUILD)/%/profbpf.a:
	$(call step,AR) rm -f $@ && $(AR) rcsTP $@ $^
$(foreach kind,release checked fuzzing, \
	$(eval $(BUILD)/$(kind)/profbpf.a: $(call objects_in,$(kind),$(LIBRARY_SOURCES))))

$(BUILD)/checked/profbpf: $(call objects_in,checked,$(SOURCES))
	$(call step,LINK) $(CC) $(SANITIZERS) $^ $(LIBS) -o $@

$(BUILD)/unit/%: $(call objects_in,checked,tests/unit/%.c $(UNIT_SUPPORT)) $(BUILD)/checked/profbpf.a
	$(call step,LINK) $(CC) $(SANITIZERS) $^ $(LIBS) -lcmocka -o $@

$(BUILD)/plain/%: $(BUILD)/release/tests/unit/%.o $(BUILD)/release/profbpf.a
	$(call step,LINK) $(CC) $^ $(LIBS) -lcmocka -o $@

$(BUILD)/fuzz/%: $(BUILD)/fuzzing/tests/fuzz/%.o $(BUILD)/fuzzing/profbpf.a
	$(call step,LINK) $(CLANG) $(SANITIZERS) -fsanitize=fuzzer $^ $(LIBS) $(WRAPPED) -o $@
$(BUILD)/fuzz/fuzz_tasks: WRAPPED := -Wl,--wrap=page_cache_read

$(BUILD)/bench/%: $(BUILD)/release/tests/bench/%.o $(BUILD)/release/profbpf.a
	$(call step,LINK) $(CC) $^ $(LIBS) -o $@

# Optimized and without frame pointers, as real programs are.
$(BUILD)/demo/%: tests/demo/%.c
	$(call step,CC) $(CC) -O2 -g -fomit-frame-pointer -pthread $< -lm -o $@

test:
	@$(INSTALL_MISSING) test
	@$(AS_OWNER) $(MAKE) program library snapshot-tools test-c
	$(NEED_ROOT)
	@$(PYTEST_PARALLEL) tests/snapshots tests/e2e -m 'not alone'
	@$(PYTEST) tests/e2e -m alone

test-unit: test-c snapshot-tools
	@$(PYTEST_PARALLEL) tests/snapshots

test-c: $(UNIT_TESTS:=.run)

# Never made, so it runs each time. Only a failure is shown.
$(BUILD)/unit/%.run: $(BUILD)/unit/%
	@echo "  TEST $<"; $< >$<.log 2>&1 || { cat $<.log; exit 1; }

test-busy:
	$(NEED_ROOT)
	@$(INSTALL_MISSING) test
	@$(AS_OWNER) $(MAKE) program
	@$(PYTEST_PARALLEL) tests/e2e -m 'core and not alone' --busy
	@$(PYTEST) tests/e2e -m 'core and alone' --busy

test-full:
	$(NEED_ROOT)
	@$(INSTALL_MISSING) test full assembly
	@$(AS_OWNER) $(MAKE) program $(BUILD)/checked/profbpf $(FUZZERS) $(BENCH_TOOLS)
	@$(PYTEST_PARALLEL) tests/full
	@$(PYTEST_PARALLEL) tests/e2e -m core --sanitized

# Each guest keeps about one core busy, so they run side by side.
test-kernels:
	@$(INSTALL_MISSING) test kernels
	@$(AS_OWNER) $(MAKE) program arm64
	@$(MAKE) --output-sync=target $(GUESTS)

# What a kernel does to probes. The rest of their core tests are of our own code.
PROBE_TESTS := tests/kernels/test_preemption.py \
	$(addprefix tests/e2e/test_allocations.py::test_,every_case growth) \
	$(addprefix tests/e2e/test_calls.py::test_,counts_are_exact counters all_threads_are_seen \
		a_handler_that_throws_or_runs_on_an_unseen_stack) \
	tests/e2e/test_coroutines.py::test_go tests/e2e/test_zones.py

guests-6.1:
	@$(PYTEST) tests/e2e tests/kernels -m core --kernel 6.1

# Linux 6.12 differs from 6.1 in its probes and its scheduler, and arm64 runs the rest on it.
guests-6.12:
	@$(PYTEST) $(PROBE_TESTS) tests/e2e/test_daemon.py tests/e2e/test_off_cpu.py -m core --kernel 6.12

guests-6.18 guests-newest:
	@$(PYTEST) $(PROBE_TESTS) -m core --kernel $(@:guests-%=%)

ARM64_ROOT := $(abspath $(BUILD))/arm64/sysroot
ARM64_PACKAGES := libc6-dev libbpf-dev libelf-dev libdw-dev liblzma-dev libiberty-dev libxxhash-dev \
	libprotobuf-c-dev libyajl-dev zlib1g-dev libzstd-dev libsqlite3-dev libncurses-dev \
	libinih-dev libutf8proc-dev libcurl4-openssl-dev libmicrohttpd-dev libcmocka-dev libstdc++6 \
	busybox-static python3.11-minimal

ARM64_UNIT_TESTS := $(addprefix $(BUILD)/arm64/plain/,test_cfi test_code_flow)

$(ARM64_ROOT)/unpacked:
	packaging/sysroot arm64 $(@D) $(ARM64_PACKAGES) && touch $@

arm64: $(ARM64_ROOT)/unpacked
	@$(MAKE) BUILD=$(BUILD)/arm64 SYSROOT=$(ARM64_ROOT) WERROR=-Werror program \
		$(ARM64_UNIT_TESTS) CC='aarch64-linux-gnu-gcc --sysroot=$(ARM64_ROOT)'

guests-arm64: TESTED = $(BUILD)/arm64
guests-arm64:
	@for test in $(ARM64_UNIT_TESTS); do qemu-aarch64 -L $(ARM64_ROOT) $$test || exit 1; done
	@PROFBPF_SYSROOT=$(ARM64_ROOT) $(PYTEST) tests/e2e tests/arm64 -m 'core and not portable' --kernel 6.12

# What each BPF program uses of the verifier's limits on Linux 6.1: see docs/kernels.md.
budget:
	@$(INSTALL_MISSING) test kernels
	@$(AS_OWNER) $(MAKE) program arm64
	@$(MAKE) --output-sync=target budget-x86_64 budget-arm64

budget-x86_64:
	@$(PYTEST) tests/budget --kernel 6.1

budget-arm64: TESTED = $(BUILD)/arm64
budget-arm64:
	@PROFBPF_SYSROOT=$(ARM64_ROOT) $(PYTEST) tests/budget --kernel 6.1

bench:
	$(NEED_ROOT)
	@$(INSTALL_MISSING) demo test full assembly bench
	@$(AS_OWNER) $(MAKE) program $(BENCH_TOOLS)
	@$(PYTHON) tests/bench/run.py $(BENCH)

soak:
	@$(MAKE) bench BENCH=soak

C_FILES := $(shell find bpf include user vmlinux tests $(wildcard docs) -name '*.[ch]' -o -name '*.cpp')
SHELL_SCRIPTS := .ci/run packaging/as-owner packaging/dependencies packaging/sysroot \
	packaging/pack-deb packaging/whole-path packaging/completion.bash tests/demo/run
RUFF := $(BUILD)/lint/venv/bin/ruff

lint:
	@$(INSTALL_MISSING) test assembly lint
	@$(AS_OWNER) $(MAKE) lint-c lint-scripts lint-page

lint-c: $(patsubst %.c,$(BUILD)/lint/%.tidy,$(filter %.c,$(C_FILES)))
	@clang-format-14 --dry-run -Werror $(C_FILES)
	@$(PYTHON) tests/check_layers.py

lint-scripts: $(RUFF)
	$(RUFF) check tests
	$(RUFF) format --check --quiet tests
	shellcheck $(SHELL_SCRIPTS)
	test -z "$$(gofmt -l tests/workloads)"

$(BUILD)/lint/%.tidy: %.c $(filter %.h,$(C_FILES)) .clang-tidy | $(GENERATED)
	$(call step,TIDY) clang-tidy-14 --quiet $< -- $(if $(filter bpf/%,$<),$(BPF_FLAGS),$(C_FLAGS)) \
		$(if $(findstring /arm64/,$<),-DMACHINE_ARM64) $(if $(findstring /x86_64/,$<),-UMACHINE_ARM64) \
		-fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=12000 && touch $@

$(RUFF):
	/usr/bin/python3 -m venv $(BUILD)/lint/venv
	$(BUILD)/lint/venv/bin/pip install --quiet 'ruff==0.12.*'

format: $(RUFF)
	@clang-format-14 -i $(C_FILES)
	@$(RUFF) format --quiet tests
