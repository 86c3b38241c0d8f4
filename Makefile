# make                     builds build/profbpf, and names any package that is missing
# sudo make demo           installs what is missing, builds, and profiles a bundled workload
# sudo make test           the same for the unit and end-to-end tests
# sudo make test-busy      the core tests beside a busy loop on each CPU
# sudo make test-full      the tests that need other toolchains, and the fuzzers
# sudo make test-kernels   the core tests on Debian's kernels from 6.1 on, and on arm64, in QEMU
# sudo make budget         what the BPF programs use of the verifier's limits, in QEMU
# sudo make bench          measures profbpf beside perf
# sudo make soak           wears the daemon down
# sudo make install        under PREFIX, and DESTDIR; or uninstall
# sudo make deb            a Debian package
# make lint, make format

BUILD := build
CLANG ?= clang
BPFTOOL ?= $(shell packaging/dependencies bpftool)
CFLAGS ?= -O2 -g
WERROR ?=

# To build for another machine, give its CC, and with SYSROOT its libraries.
TRIPLET := $(shell $(CC) -dumpmachine 2>/dev/null || echo "$$(uname -m)-linux-gnu")
MACHINE := $(if $(filter aarch64-%,$(TRIPLET)),arm64,x86_64)
MACHINE_FLAGS := $(if $(filter arm64,$(MACHINE)),-DMACHINE_ARM64)

ifeq ($(MAKELEVEL),0)
MAKEFLAGS += --jobs=$(shell nproc) --no-print-directory
endif
MAKEFLAGS += --no-builtin-rules
.DELETE_ON_ERROR:
.SECONDARY:

WARNINGS := -Wall -Wextra -Wshadow -Wundef -Wvla -Wstrict-prototypes -Wmissing-prototypes \
	-Werror=implicit-function-declaration -Wno-unused-parameter -Wno-missing-field-initializers \
	$(WERROR)
C_FLAGS := -std=gnu11 -D_GNU_SOURCE $(MACHINE_FLAGS) -Iinclude -Iuser -isystem $(BUILD)/generated \
	-pthread $(WARNINGS)
HARDENING := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection
BPF_FLAGS := -std=gnu11 -O2 -g -target bpf -mcpu=v3 $(MACHINE_FLAGS) -Ibpf -Iinclude -Ivmlinux \
	$(if $(MACHINE_FLAGS),-D__TARGET_ARCH_arm64 -D__aarch64__,-D__TARGET_ARCH_x86 -D__x86_64__) \
	-idirafter $(SYSROOT)/usr/include/$(firstword $(subst -, ,$(TRIPLET)))-linux-gnu \
	-Wall -Wextra -Wno-unused-parameter $(WERROR)
LIBS := -lbpf -ldw -lelf -llzma -liberty $(if $(MACHINE_FLAGS),,-lZydis) -lxxhash -lprotobuf-c \
	-linih -lutf8proc -lyajl -lzstd -lz -lm -ldl -lresolv -lsqlite3 -lncursesw -ltinfo -pthread

OTHER_MACHINE := $(filter-out $(MACHINE),arm64 x86_64)
PROTO_FILES := $(wildcard user/output/*/*.proto)
PROTOCOLS := $(patsubst %.proto,$(BUILD)/generated/%.pb-c,$(notdir $(PROTO_FILES)))
SOURCES := $(sort $(shell find user -name '*.c' ! -path 'user/preload/*' ! -path '*/$(OTHER_MACHINE)/*')) \
	$(PROTOCOLS:=.c)
GENERATED := $(patsubst bpf/%.bpf.c,$(BUILD)/generated/%.skel.h,$(wildcard bpf/*.bpf.c)) \
	$(PROTOCOLS:=.h)

# Whatever writes into the checkout runs as its owner, even under sudo.
AS_OWNER := packaging/as-owner
INSTALL_MISSING := packaging/dependencies install build

# make V=1 shows the commands themselves.
step = $(if $(V),,@echo "  $(1) $@";) mkdir -p $(@D);

.PHONY: all program demo clean

all:
	@packaging/dependencies check build
	@$(AS_OWNER) $(MAKE) program

program: $(BUILD)/profbpf $(BUILD)/lib/libprofbpf-alloc.so
	@:

demo:
	@$(INSTALL_MISSING) demo
	@$(AS_OWNER) $(MAKE) program $(BUILD)/demo/shop
	@tests/demo/run $(BUILD)

clean:
	rm -rf $(BUILD)

# $(1) is a directory under $(BUILD), $(2) the compiler with its flags.
define compile_into
$(BUILD)/$(1)/%.o: %.c | $(GENERATED)
	$$(call step,CC) $(2) $$(C_FLAGS) -MD -MP -c $$< -o $$@
endef
objects_in = $(patsubst %.c,$(BUILD)/$(1)/%.o,$(2))

$(eval $(call compile_into,release,$$(CC) $$(CPPFLAGS) $$(HARDENING) $$(CFLAGS)))

$(BUILD)/profbpf: $(call objects_in,release,$(SOURCES))
	$(call step,LINK) $(CC) $(CFLAGS) -Wl,-z,relro,-z,now $(LDFLAGS) $^ $(LIBS) -o $@

# It goes into any target, so it needs nothing that only some C libraries have.
$(BUILD)/lib/libprofbpf-alloc.so: $(wildcard user/preload/*) include/profbpf.h include/abi/heap/sampler.h
	$(call step,CC) $(CC) $(C_FLAGS) -O2 -g -U_FORTIFY_SOURCE -fno-builtin -fPIC -fno-plt \
		-fvisibility=hidden -shared -Wl,-z,relro,-z,now $(filter %.c,$^) -ldl -o $@

# A feature's BPF is bpf/sources/NAME/source.h, with what that includes.
BPF_FEATURES := $(sort $(patsubst bpf/sources/%/source.h,%,$(wildcard bpf/sources/*/source.h)))
# A runtime's reader of await chains has its name: see bpf/sources/coroutines/chains.h.
CHAIN_READERS := $(filter $(notdir $(wildcard user/runtimes/*)),$(basename $(notdir $(wildcard bpf/sources/coroutines/*.h))))
$(BUILD)/bpf/programs.o $(BUILD)/lint/bpf/programs.bpf.tidy: private BPF_FLAGS += \
	$(CHAIN_READERS:%=-include sources/coroutines/%.h) \
	'-DFOR_EACH_CHAIN_READER(F)=$(foreach name,$(CHAIN_READERS),F($(name)))' \
	$(BPF_FEATURES:%=-include sources/%/source.h) '-DFOR_EACH_FEATURE(F)=$(foreach name,$(BPF_FEATURES),F($(name)))'

# bpftool's linker drops the DWARF and keeps the BTF.
$(BUILD)/bpf/%.o: bpf/%.bpf.c $(shell find bpf include/abi vmlinux -name '*.h')
	$(call step,BPF) $(CLANG) $(BPF_FLAGS) -c $< -o $@.full && $(BPFTOOL) gen object $@ $@.full

$(BUILD)/generated/%.skel.h: $(BUILD)/bpf/%.o
	$(call step,GEN) (echo '// NOLINTBEGIN' && $(BPFTOOL) gen skeleton $< name $*_bpf && \
		echo '// NOLINTEND') >$@

vpath %.proto $(dir $(PROTO_FILES))
$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: %.proto
	$(call step,GEN) protoc-c --proto_path=$(<D) --c_out=$(@D) $(<F)

include packaging/library.mk packaging/install.mk user/output/page/page.mk tests/tests.mk
include tests/snapshots/snapshots.mk

-include $(shell find $(BUILD) -name sysroot -prune -o -name '*.d' -print 2>/dev/null)
