# The public reader, laid out under $(BUILD) as it would be under a prefix: include/ and lib/.

READER := libprofbpf-reader
READER_SONAME := $(READER).so.1
READER_LIBS := -lzstd -lz -lxxhash -lutf8proc -pthread
READER_SOURCES := $(filter-out user/recording/archive.c user/recording/writer.c,$(wildcard user/recording/*.c)) \
	$(patsubst %,user/model/%.c,catalog details event run) \
	user/features/features.c $(wildcard user/features/*/events.c) \
	$(patsubst %,user/base/%.c,alloc buffer error interner io map text vec)

.PHONY: library

program: library

library: $(BUILD)/include/profbpf/reader.h $(BUILD)/lib/pkgconfig/profbpf-reader.pc \
	$(BUILD)/lib/$(READER).so $(BUILD)/lib/$(READER).a
	@:

$(eval $(call compile_into,reader,$$(CC) $$(CPPFLAGS) $$(HARDENING) $$(CFLAGS) -fPIC -fvisibility=hidden -DREADER_LIBRARY))

# One object with the inner names made local, so that they cannot clash in a static link either.
$(BUILD)/reader/reader.o: $(call objects_in,reader,$(READER_SOURCES))
	$(call step,LINK) $(CC) -nostdlib -r $^ -o $@ && $$($(CC) -print-prog-name=objcopy) --localize-hidden $@

$(BUILD)/lib/$(READER).a: $(BUILD)/reader/reader.o
	$(call step,AR) rm -f $@ && $(AR) rcs $@ $<

$(BUILD)/lib/$(READER_SONAME): $(BUILD)/reader/reader.o
	$(call step,LINK) $(CC) $(CFLAGS) -shared -Wl,-soname,$(READER_SONAME),-z,defs,-z,relro,-z,now \
		$(LDFLAGS) $< $(READER_LIBS) -o $@

$(BUILD)/lib/$(READER).so: $(BUILD)/lib/$(READER_SONAME)
	@ln -sf $(<F) $@

$(BUILD)/include/%.h: include/%.h
	$(call step,COPY) cp $< $@

$(BUILD)/lib/pkgconfig/%.pc: packaging/%.pc.in packaging/library.mk user/base/common.h
	$(call step,GEN) sed -e 's/@LIBS@/$(READER_LIBS)/' \
		-e 's/@VERSION@/$(VERSION)/' $< >$@
