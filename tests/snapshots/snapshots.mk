# The tools that take and read snapshots: see docs/snapshots.md.

.PHONY: snapshot-tools

snapshot-tools: $(BUILD)/snapshots/take $(BUILD)/snapshots/read
	@:

snapshot_objects = $(call objects_in,checked,$(1:%=tests/snapshots/%.c)) $(BUILD)/checked/profbpf.a

$(BUILD)/snapshots/take: $(call snapshot_objects,take tracer locate capture snapshot)
	$(call step,LINK) $(CC) $(SANITIZERS) $^ $(LIBS) -o $@

STAND_INS = $(shell sed -n 's/^STAND_IN(\(.*\));$$/\1/p' tests/snapshots/stand_ins.c)

$(BUILD)/snapshots/read: $(call snapshot_objects,read stand_ins host_bpf snapshot)
	$(call step,LINK) $(CC) $(SANITIZERS) $(STAND_INS:%=-Wl,--wrap=%) $^ $(LIBS) -o $@

# BPF's sources are checked as BPF. Here they are system headers, over ours in place of libbpf's.
$(BUILD)/checked/tests/snapshots/host_bpf.o $(BUILD)/lint/tests/snapshots/host_bpf.tidy: \
	private C_FLAGS += -Itests/snapshots/include -isystem bpf -isystem vmlinux -Wno-unknown-pragmas
