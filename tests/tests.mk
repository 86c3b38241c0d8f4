# Tests, benchmarks and linters. Whatever runs as root builds and writes only in temporary directories.

.PHONY: test test-unit test-full test-kernels bench soak lint lint-c lint-scripts format

SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
LIBRARY_SOURCES := $(filter-out user/cli/main.c,$(SOURCES))
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/fuzz/%,$(wildcard tests/fuzz/*.c))
BENCH_TOOLS := $(patsubst tests/bench/%.c,$(BUILD)/bench/%,$(wildcard tests/bench/*.c))

PYTHON := MAKEFLAGS= PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=tests PROFBPF_BUILD=$(abspath $(BUILD)) /usr/bin/python3
PYTEST := $(PYTHON) -m pytest -q $(PYTEST_FLAGS)
NEED_ROOT = @[ "$$(id -u)" = 0 ] || { echo "This loads BPF programs; run: sudo make $@" >&2; exit 1; }

$(eval $(call compile_into,checked,$$(CC) -O1 -g $$(SANITIZERS)))
$(eval $(call compile_into,fuzzing,$$(CLANG) -O1 -g $$(SANITIZERS) -fsanitize=fuzzer-no-link))

$(BUILD)/%/profbpf.a:
	$(call step,AR) rm -f $@ && $(AR) rcsTP $@ $^
$(foreach kind,release checked fuzzing, \
	$(eval $(BUILD)/$(kind)/profbpf.a: $(call objects_in,$(kind),$(LIBRARY_SOURCES))))

$(BUILD)/checked/profbpf: $(call objects_in,checked,$(SOURCES))
	$(call step,LINK) $(CC) $(SANITIZERS) $^ $(LIBS) -o $@

$(BUILD)/unit/%: $(call objects_in,checked,tests/unit/%.c $(UNIT_SUPPORT)) $(BUILD)/checked/profbpf.a
	$(call step,LINK) $(CC) $(SANITIZERS) $^ $(LIBS) -lcmocka -o $@

$(BUILD)/fuzz/%: $(BUILD)/fuzzing/tests/fuzz/%.o $(BUILD)/fuzzing/profbpf.a
	$(call step,LINK) $(CLANG) $(SANITIZERS) -fsanitize=fuzzer $^ $(LIBS) -o $@

$(BUILD)/bench/%: $(BUILD)/release/tests/bench/%.o $(BUILD)/release/profbpf.a
	$(call step,LINK) $(CC) $^ $(LIBS) -o $@

# Optimized and without frame pointers, as real programs are.
$(BUILD)/demo/%: tests/demo/%.c
	$(call step,CC) $(CC) -O2 -g -fomit-frame-pointer -pthread $< -lm -o $@

test:
	@$(INSTALL_MISSING) test
	@$(AS_OWNER) $(MAKE) program library test-unit
	$(NEED_ROOT)
	@$(PYTEST) tests/e2e

test-unit: $(UNIT_TESTS)
	@for test in $^; do $$test || exit 1; done

test-full:
	$(NEED_ROOT)
	@$(INSTALL_MISSING) test full
	@$(AS_OWNER) $(MAKE) program $(BUILD)/checked/profbpf $(FUZZERS) $(BENCH_TOOLS)
	@$(PYTEST) tests/full
	@$(PYTEST) tests/e2e -m core --sanitized

test-kernels:
	@$(INSTALL_MISSING) test kernels
	@$(AS_OWNER) $(MAKE) program
	@$(PYTEST) tests/e2e tests/kernels -m core --kernels 6.1,6.12

bench:
	$(NEED_ROOT)
	@$(INSTALL_MISSING) test full bench
	@$(AS_OWNER) $(MAKE) program $(BENCH_TOOLS)
	@$(PYTHON) tests/bench/run.py $(BENCH)

soak:
	@$(MAKE) bench BENCH=soak

C_FILES := $(shell find bpf include user vmlinux tests $(wildcard docs) -name '*.[ch]' -o -name '*.cpp')
SHELL_SCRIPTS := .ci/run packaging/as-owner packaging/dependencies tests/demo/run
RUFF := $(BUILD)/lint/venv/bin/ruff

lint:
	@$(INSTALL_MISSING) test lint
	@$(AS_OWNER) $(MAKE) lint-c lint-scripts lint-page
	@$(AS_OWNER) $(MAKE) BUILD=$(BUILD)/lint WERROR=-Werror program \
		$(call objects_in,lint/release,$(wildcard tests/unit/*.c tests/fuzz/*.c tests/bench/*.c))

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
		-fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=40000 && touch $@

$(RUFF):
	/usr/bin/python3 -m venv $(BUILD)/lint/venv
	$(BUILD)/lint/venv/bin/pip install --quiet 'ruff==0.12.*'

format: $(RUFF)
	@clang-format-14 -i $(C_FILES)
	@$(RUFF) format --quiet tests
