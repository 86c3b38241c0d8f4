# make install, uninstall and deb. The unit reads its settings from /etc, whatever PREFIX is.

PREFIX ?= /usr/local
SETTINGS := $(DESTDIR)/etc/profbpf/profbpf.conf
VERSION := $(shell sed -n 's/^.define PROFBPF_VERSION "\(.*\)"/\1/p' user/base/common.h)
MANUALS := profbpf $(addprefix profbpf-,report diff top doctor daemon ctl)

# Each is a path under the prefix and, after the =, its source.
EXECUTABLES := bin/profbpf=$(BUILD)/profbpf
PLAIN_FILES := lib/profbpf/libprofbpf-alloc.so=$(BUILD)/lib/libprofbpf-alloc.so \
	include/profbpf.h=include/profbpf.h \
	$(foreach path,include/profbpf/reader.h lib/pkgconfig/profbpf-reader.pc \
		lib/$(READER_SONAME) lib/$(READER).a,$(path)=$(BUILD)/$(path)) \
	$(foreach name,$(MANUALS),share/man/man1/$(name).1=$(BUILD)/man/$(name).1) \
	share/bash-completion/completions/profbpf=packaging/completion.bash \
	share/zsh/$(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)/_profbpf=packaging/completion.zsh \
	share/doc/profbpf/copyright=LICENSE \
	$(foreach path,README.md $(wildcard docs/*.md docs/*/*),share/doc/profbpf/$(path)=$(path))
MADE_IN_PLACE := lib/$(READER).so lib/systemd/system/profbpf.service
OWN_DIRECTORIES := lib/profbpf include/profbpf share/doc/profbpf

installed_as = "$(DESTDIR)$(PREFIX)/$(firstword $(subst =, ,$(1)))"
copy_with_mode = $(foreach entry,$(2), \
	install -D -m $(1) $(lastword $(subst =, ,$(entry))) $(call installed_as,$(entry)) &&) true

.PHONY: manuals install uninstall deb

manuals: $(MANUALS:%=$(BUILD)/man/%.1)
	@:

$(BUILD)/man/%.1: $(BUILD)/profbpf packaging/manual.awk
	$(call step,MAN) $< $(patsubst profbpf-%,%,$(filter profbpf-%,$*)) --help | \
		awk -v name=$* -v version=$(VERSION) -v others="$(MANUALS)" -f packaging/manual.awk >$@

install:
	@$(AS_OWNER) $(MAKE) program manuals
	@$(call copy_with_mode,755,$(EXECUTABLES))
	@$(call copy_with_mode,644,$(PLAIN_FILES))
	@ln -sf $(READER_SONAME) $(call installed_as,lib/$(READER).so)
	@sed 's|@BINDIR@|$(PREFIX)/bin|' packaging/profbpf.service.in | \
		install -D -m 644 /dev/stdin $(call installed_as,lib/systemd/system/profbpf.service)
	@[ -e "$(SETTINGS)" ] || install -D -m 644 packaging/profbpf.conf "$(SETTINGS)"
	@[ -n "$(DESTDIR)" ] || ldconfig
	@echo "Installed under $(DESTDIR)$(PREFIX)"

# Recordings stay, and so do settings that have been changed.
uninstall:
	@rm -f $(foreach entry,$(EXECUTABLES) $(PLAIN_FILES) $(MADE_IN_PLACE),$(call installed_as,$(entry)))
	@! cmp -s packaging/profbpf.conf "$(SETTINGS)" || rm "$(SETTINGS)"
	@find $(foreach path,$(OWN_DIRECTORIES),$(call installed_as,$(path))) "$(dir $(SETTINGS))" \
		-type d -empty -delete 2>/dev/null || true
	@[ -n "$(DESTDIR)" ] || ldconfig

deb:
	@$(INSTALL_MISSING) deb
	@$(AS_OWNER) rm -rf $(BUILD)/deb
	@$(AS_OWNER) $(MAKE) install PREFIX=/usr DESTDIR=$(abspath $(BUILD))/deb/debian/profbpf
	@$(AS_OWNER) packaging/pack-deb $(BUILD)/deb $(VERSION) $(BUILD)
